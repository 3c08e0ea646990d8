#pragma once

#include <memory>
#include <string>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "lib/model/topology/topology.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

inline Failure cannot_limit_memory() {
  return fail("a memory limit needs a cgroup with the memory controller, and this node has none");
}

// Keeps each job within the CPUs, memory and GPUs that it was given on this node. Only rankd has
// an implementation, which uses cgroups.
class Confinement {
 public:
  virtual ~Confinement() = default;

  // Called once, before any job, with the machine and the CPUs that the node offers.
  virtual void set_machine(std::shared_ptr<const Topology> topology, const CpuSet& offered) = 0;
  // The machine's GPUs have changed, and `topology` has the new ones.
  virtual void set_gpus(std::shared_ptr<const Topology> topology) = 0;
  // Adds the node's memory to its description, and the limits that the node cannot enforce.
  virtual void describe(wire::NodeDescription& description) const = 0;

  // Limits a shepherd's cgroup to the job's CPUs, memory, processes and GPUs. `cgroup` is empty
  // where the node has none. The launch may be a preview. A cgroup is confined only once.
  virtual Result<> confine(const std::string& cgroup, const wire::Launch& launch) = 0;
  // Makes the ranks' variables name only the GPUs that the job may use, by the job's own numbers.
  virtual void set_gpu_variables(wire::Launch& launch) const = 0;
  // Call it when a job that was confined has no process left, or will not be launched.
  virtual void release(JobId job) = 0;
};

}  // namespace rankd
