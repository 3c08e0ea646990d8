// Adds up the memory that jobs are entitled to on one node. The controller compares the sum with
// the node's memory, and the node uses each user's sum as the limit of that user's cgroup.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "lib/base/core/ids.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// A parsed v1::MemoryCharge: the memory that a job is entitled to for each of its cores on a node.
struct MemoryCharge {
  static MemoryCharge of(JobId job, const v1::NodePlan& node_plan);

  // The job whose memory limit this charge draws on, or 0 if the job has the default amount for
  // each core.
  JobId pool;
  uint64_t bytes_per_core = 0;
  CpuSet cpus;
};

// The sum of the charges on one node. A core counts once for charges with the same user, pool and
// bytes per core. The topology must outlive the object.
class MemoryUse {
 public:
  explicit MemoryUse(const Topology& topology) : topology_(topology) {}

  // Returns how much the charge adds to the sum.
  uint64_t add(uint32_t uid, const MemoryCharge& charge);
  uint64_t bytes() const { return bytes_; }

 private:
  const Topology& topology_;
  // The CPUs that have been counted, by user, pool and bytes per core.
  std::map<std::tuple<uint32_t, JobId, uint64_t>, CpuSet> counted_;
  uint64_t bytes_ = 0;
};

}  // namespace rankd
