// Which GPUs a job may see, which of them a rank gets, and the variables that say so.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/os/environment.h"
#include "lib/topology/topology.h"

namespace rankd {

// The GPUs of one machine that the inherited variables leave visible.
class VisibleGpus {
 public:
  static Result<VisibleGpus> find(const Topology& topology, const Environment& inherited);

  const GpuSet& gpus() const { return gpus_; }
  // NAME=VALUE entries that show a rank only `chosen`.
  std::vector<std::string> variables(const GpuSet& chosen) const;

 private:
  GpuVendor vendor_ = GpuVendor::kNvidia;
  GpuSet gpus_;
  // As the inherited variable spelled them, which may be a UUID or a card's tiles.
  std::map<Gpu, std::string> spellings_;
  // Inherited variables that count within the vendor's, and so must be counted anew.
  std::vector<std::string> inner_variables_;
  bool inherited_ = false;
};

// The `count` GPUs of `free` that are nearest to `cpus`, or fewer if there are no more.
GpuSet nearest_gpus(const Topology& topology, const GpuSet& free, const CpuSet& cpus,
                    uint32_t count);

// The CPUs that are near any of `gpus`, widened to whole objects of `level`.
CpuSet cpus_near(const Topology& topology, const GpuSet& gpus, Topology::Level level);

}  // namespace rankd
