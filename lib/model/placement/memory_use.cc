#include "lib/model/placement/memory_use.h"

namespace rankd {

MemoryCharge MemoryCharge::of(JobId job, const v1::NodePlan& node_plan) {
  const v1::MemoryCharge& charge = node_plan.memory_charge();
  const JobId pool = charge.pool_job() != 0 ? JobId(charge.pool_job()) : job;
  return {.pool = charge.is_own_pool() ? pool : JobId(),
          .bytes_per_core = charge.bytes_per_core(),
          .cpus = CpuSet::parse(charge.cpus()).value_or(CpuSet())};
}

uint64_t MemoryUse::add(uint32_t uid, const MemoryCharge& charge) {
  if (charge.bytes_per_core == 0) return 0;
  CpuSet& counted = counted_[{uid, charge.pool, charge.bytes_per_core}];
  const size_t before = topology_.count_cores(counted);
  counted |= charge.cpus;
  const uint64_t added = (topology_.count_cores(counted) - before) * charge.bytes_per_core;
  bytes_ += added;
  return added;
}

}  // namespace rankd
