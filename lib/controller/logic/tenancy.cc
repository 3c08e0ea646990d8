#include "lib/controller/logic/tenancy.h"

#include "lib/model/job/claims.h"
#include "lib/model/job/layout.h"
#include "lib/model/job/preparation.h"

namespace rankd {

Result<Tenancy> Tenancy::of(const wire::JobHeader& header, const v1::JobSpec& spec,
                            const v1::Plan& plan, const v1::NodePlan& share) {
  Tenancy tenancy(RANKD_TRY(read_held_resources(share)));
  if (tenancy.empty() && !only_carries_files(spec)) tenancy.shared = footprint_of(plan, share);
  tenancy.shared.gpus |= RANKD_TRY(GpuSet::parse(share.visible_gpus())) - tenancy.gpus;
  tenancy.uid = header.uid();
  tenancy.allocation = header.allocation();
  tenancy.memory = MemoryCharge::of(JobId(header.job()), share);
  return tenancy;
}

}  // namespace rankd
