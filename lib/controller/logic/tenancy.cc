#include "lib/controller/logic/tenancy.h"

#include "lib/controller/logic/nesting.h"
#include "lib/model/job/claims.h"
#include "lib/model/job/layout.h"
#include "lib/model/job/preparation.h"

namespace rankd {

Result<Tenancy> Tenancy::of(const wire::JobHeader& header, const v1::JobSpec& spec,
                            const v1::Plan& plan, const v1::NodePlan& part) {
  Tenancy tenancy{.gpu_seats = GpuSeats::of(part),
                  .uid = header.uid(),
                  .allocation = header.allocation(),
                  .memory = memory_charge_of(header, part),
                  .parent = runs_within_parent(header, spec) ? JobId(header.parent()) : JobId()};
  tenancy.held = RANKD_TRY(read_held_resources(part));
  if (tenancy.held.empty() && !only_holds_files(spec)) tenancy.shared = footprint_of(plan, part);
  tenancy.visible_gpus = RANKD_TRY(GpuSet::parse(part.visible_gpus()));
  return tenancy;
}

MemoryCharge memory_charge_of(const wire::JobHeader& header, const v1::NodePlan& part) {
  constexpr JobId kUnnumberedJob(UINT64_MAX);
  return MemoryCharge::of(header.job() != 0 ? JobId(header.job()) : kUnnumberedJob, part);
}

}  // namespace rankd
