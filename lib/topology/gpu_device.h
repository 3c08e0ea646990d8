#pragma once

#include <string>
#include <vector>

#include "lib/sets/id_set.h"

namespace rankd {

enum class GpuVendor { kNvidia, kAmd, kIntel };

struct GpuDevice {
  GpuVendor vendor = GpuVendor::kNvidia;
  // As the vendor's runtime counts the devices that this process may open. NVIDIA's and Intel's
  // runtimes count this way when told to use PCI bus order.
  Gpu number;
  // Empty if unknown.
  CpuSet near_cpus;
  // As the vendor's variable of visible devices spells it, "GPU-...". Empty if unknown.
  std::string uuid;
};

// The compute GPUs that this process may open, from the kernel drivers' own files. hwloc finds them
// only when it was built with each vendor's library. `root` goes before every path.
std::vector<GpuDevice> find_gpus(const std::string& root = "");

}  // namespace rankd
