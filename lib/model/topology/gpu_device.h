#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/device_files.h"

namespace rankd {

enum class GpuVendor { kNvidia, kAmd, kIntel };

// One GPU of a machine, or a MIG instance that is given out as one.
struct GpuDevice {
  bool operator==(const GpuDevice&) const = default;

  GpuVendor vendor = GpuVendor::kNvidia;
  // The number that the vendor's runtime gives the GPU among the devices that this process may
  // open. NVIDIA's and Intel's runtimes agree with it when told to use PCI bus order, except
  // that an integrated GPU comes last here.
  Gpu number;
  // The CPUs that are closest to the GPU. Empty if unknown.
  CpuSet near_cpus;
  // The UUID as CUDA_VISIBLE_DEVICES and its like spell it, "GPU-..." or "MIG-...". Empty if
  // unknown.
  std::string uuid;
  // A name for the GPU that, unlike `number`, is the same in every process on the host. It is the
  // PCI address if that is known. Empty for a simulated machine.
  std::string identity;
  // Intel's larger cards are made of several tiles, each of which can serve as a GPU.
  uint32_t tiles = 1;
  // The GPU's device files. They are known only on the GPU's own machine.
  std::vector<std::string> files;
  // Whether this is the GPU inside an Intel processor.
  bool is_integrated = false;
  BridgePath bridges;
};

// Finds the compute GPUs that this process may open, from the kernel drivers' own files. hwloc
// would find them only if it was built with each vendor's library. `root` is prefixed to every
// path.
std::vector<GpuDevice> find_gpus(const std::string& root = "");

// Whether NVIDIA's driver has GPUs that no program has used since it was loaded. A machine without
// a display then lacks their device files, and the driver does not know their UUIDs yet.
bool has_unused_nvidia_gpus(bool needs_uuids, const std::string& root = "");

// The GPUs that Slurm says it has given this process, for a host that shows no driver's files.
std::vector<GpuDevice> gpus_granted_by_slurm(const Environment& environment);

// Whether an entry of CUDA's list names a MIG instance: "MIG-" and the instance's UUID or, before
// driver 470, "MIG-GPU-.../1/0" with the card's UUID and the numbers of a GPU and a compute
// instance.
bool is_mig_name(std::string_view text);

// The variable in which the vendor's runtime finds the devices that it may use.
const char* visibility_variable(GpuVendor vendor);

// Whether the variable is some GPU runtime's list of devices. Such a list is valid on one host
// only.
bool lists_gpus(std::string_view name);

// Intel's variable that says whether the numbers in its list count cards or tiles.
inline constexpr const char* kIntelHierarchyVariable = "ZE_FLAT_DEVICE_HIERARCHY";
// Intel's variable that puts an integrated GPU in its place on the bus, which is before the cards.
// While it is off, that GPU comes last.
inline constexpr const char* kIntelOrderVariable = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";

// Whether the variable changes what the numbers in a list of devices mean.
bool numbers_gpus(std::string_view name);

}  // namespace rankd
