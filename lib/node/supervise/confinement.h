#pragma once

#include <string>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

inline Failure cannot_limit_memory() {
  return fail("a memory limit needs a cgroup with the memory controller, and this node has none");
}

// What holds a job to its part of a node. Only rankd has one.
class Confinement {
 public:
  virtual ~Confinement() = default;

  // Limits a shepherd's cgroup to the job's CPUs, memory, processes and GPUs. `cgroup` is empty
  // where the node has none. The launch may be a preview. A cgroup is confined only once.
  virtual Result<> confine(const std::string& cgroup, const wire::Launch& launch) = 0;
  // Makes the ranks' variables name only the GPUs that the job may use, by the job's own numbers.
  virtual void set_gpu_variables(wire::Launch& launch) const = 0;
  // Call it when a job that was confined has no process left, or will not be launched.
  virtual void release(JobId job) = 0;
};

}  // namespace rankd
