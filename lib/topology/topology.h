#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/result.h"
#include "lib/sets/id_set.h"

namespace rankd {

// One machine's hardware. It never changes, so like nodes share one and any thread may read it.
class Topology {
 public:
  enum class Devices { kSkip, kFind };

  // This machine. Finding devices takes longer, and only GPU placement needs them.
  static Result<std::shared_ptr<const Topology>> discover(Devices devices);
  static Result<std::shared_ptr<const Topology>> from_xml(std::string_view xml);

  // Equal for machines of the same shape: it has no host name, serial number or free memory.
  std::string to_xml() const;

  // The CPUs that are online and that the cgroup allows.
  const CpuSet& cpus() const;
  const GpuSet& gpus() const;
  // The number of cores that have one of `cpus`.
  size_t count_cores(const CpuSet& cpus) const;
  // "[B/.][./.]": a bracket for each package, and a mark for each hardware thread.
  std::string draw_binding(const CpuSet& cpus) const;
};

}  // namespace rankd
