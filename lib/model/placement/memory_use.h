// Adds up the memory that jobs are entitled to on one node. The controller holds the sum against
// the node's memory, and the node makes each user's sum the limit of that user's cgroup.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "lib/base/core/ids.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// A v1::MemoryCharge, parsed.
struct MemoryCharge {
  static MemoryCharge of(JobId job, const v1::NodePlan& share);

  // The job whose memory limit this is a part of, or 0 for the default share of the cores.
  JobId pool;
  uint64_t bytes_per_core = 0;
  CpuSet cpus;
};

class MemoryUse {
 public:
  explicit MemoryUse(const Topology& topology) : topology_(topology) {}

  // Returns how much the charge adds to the sum.
  uint64_t add(uint32_t uid, const MemoryCharge& charge);
  uint64_t bytes() const { return bytes_; }

 private:
  const Topology& topology_;
  // By user, pool and rate: the CPUs that have been counted.
  std::map<std::tuple<uint32_t, JobId, uint64_t>, CpuSet> counted_;
  uint64_t bytes_ = 0;
};

}  // namespace rankd
