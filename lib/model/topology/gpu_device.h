#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/base/sets/id_set.h"

namespace rankd {

enum class GpuVendor { kNvidia, kAmd, kIntel };

struct GpuDevice {
  bool operator==(const GpuDevice&) const = default;

  GpuVendor vendor = GpuVendor::kNvidia;
  // As the vendor's runtime counts the devices that this process may open. NVIDIA's and Intel's
  // runtimes count this way when told to use PCI bus order.
  Gpu number;
  // The CPUs that are closest to the GPU. Empty if unknown.
  CpuSet near_cpus;
  // As the vendor's variable of visible devices spells it, "GPU-...". Empty if unknown.
  std::string uuid;
  // What tells it from the host's other GPUs in every process, which `number` does not. It is the
  // PCI address wherever that is known. Empty for a simulated machine.
  std::string identity;
  // Intel's larger cards are made of several tiles, each of which can serve as a GPU.
  uint32_t tiles = 1;
  // The device files through which a process reaches it. Known only on its own machine.
  std::vector<std::string> files;
};

// The compute GPUs that this process may open, from the kernel drivers' own files. hwloc finds them
// only when it was built with each vendor's library. `root` goes before every path.
std::vector<GpuDevice> find_gpus(const std::string& root = "");

// The GPUs that Slurm says it has given this process, for a host that shows no driver's files.
std::vector<GpuDevice> gpus_granted_by_slurm(const Environment& environment);

// The variable in which the vendor's runtime finds the devices that it may use.
const char* visibility_variable(GpuVendor vendor);

// Whether a variable lists devices for some GPU runtime. Such a list holds on one host only.
bool lists_gpus(std::string_view name);

// Intel's variable that says whether the numbers in its list count cards or tiles.
inline constexpr const char* kIntelHierarchyVariable = "ZE_FLAT_DEVICE_HIERARCHY";

}  // namespace rankd
