#include "lib/model/topology/gpu_device.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// The rest of the line that starts with `key`.
std::string_view field(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return trim(line.substr(key.size()));
  }
  return {};
}

uint64_t number_field(std::string_view text, std::string_view key) {
  return parse_number<uint64_t>(field(text, key)).value_or(0);
}

// access() asks the device cgroup too, and unlike open() it does not wake the GPU.
bool may_open(const std::string& path) { return access(path.c_str(), R_OK | W_OK) == 0; }

std::string pci_address(const std::string& pci_folder) {
  return std::string(field(read_attribute(pci_folder + "/uevent"), "PCI_SLOT_NAME="));
}

GpuDevice& add(std::vector<GpuDevice>& gpus, GpuVendor vendor, const std::string& root,
               const std::string& pci_folder, std::string_view identity) {
  GpuDevice gpu{.vendor = vendor,
                .number = Gpu(static_cast<uint32_t>(gpus.size())),
                .identity = to_lower(identity),
                .bridges = bridges_above(pci_folder)};
  // Offer the GPU even if its nearby CPUs are unknown.
  if (auto near = CpuSet::parse(read_attribute(pci_folder + "/local_cpulist")))
    gpu.near_cpus = *std::move(near);
  for (const std::string& name : sorted_directory(pci_folder + "/drm")) {
    if (name.starts_with("card") || name.starts_with("renderD"))
      gpu.files.push_back(fmt::format("{}/dev/dri/{}", root, name));
  }
  return gpus.emplace_back(std::move(gpu));
}

// How many of a folder's entries are `prefix` and a number.
uint32_t count_numbered(const std::string& folder, std::string_view prefix) {
  return static_cast<uint32_t>(
      std::ranges::count_if(list_directory(folder), [&](std::string_view name) {
        return name.starts_with(prefix) && parse_number<uint32_t>(name.substr(prefix.size()));
      }));
}

bool is_uuid(std::string_view text) {
  return text.starts_with("GPU-") &&
         text.find_first_not_of("0123456789abcdefABCDEF-", 4) == std::string_view::npos;
}

std::vector<GpuDevice> find_nvidia(const std::string& root) {
  std::vector<GpuDevice> gpus;
  const std::string folder = root + "/proc/driver/nvidia/gpus/";
  for (const std::string& address : sorted_directory(folder)) {
    const std::string facts = read_attribute(folder + address + "/information");
    if (field(facts, "GPU Excluded:") == "Yes") continue;
    const std::string file = fmt::format("{}/dev/nvidia{}", root, field(facts, "Device Minor:"));
    if (!may_open(file)) continue;
    GpuDevice& gpu = add(gpus, GpuVendor::kNvidia, root,
                         fmt::format("{}/sys/bus/pci/devices/{}", root, address), address);
    // The UUID of a GPU that has not been used yet is written with question marks.
    if (const std::string_view uuid = field(facts, "GPU UUID:"); is_uuid(uuid)) gpu.uuid = uuid;
    gpu.files.push_back(file);
  }
  if (!gpus.empty()) return gpus;
  // Sandboxes pass the device files through, but not the driver's folder. A file keeps the name
  // that it has on the host.
  for (const std::string& name : sorted_directory(root + "/dev")) {
    const std::string file = fmt::format("{}/dev/{}", root, name);
    if (name.starts_with("nvidia") && parse_number<uint32_t>(name.substr(6)) && may_open(file)) {
      gpus.push_back({.vendor = GpuVendor::kNvidia,
                      .number = Gpu(static_cast<uint32_t>(gpus.size())),
                      .identity = name,
                      .files = {file}});
    }
  }
  return gpus;
}

// ROCm counts in the order of the compute driver's nodes, which is not bus order.
std::vector<GpuDevice> find_amd(const std::string& root) {
  std::vector<GpuDevice> gpus;
  const std::string folder = root + "/sys/class/kfd/kfd/topology/nodes/";
  for (const std::string& node : sorted_directory(folder)) {
    const std::string facts = read_attribute(folder + node + "/properties");
    const std::string render = fmt::format("renderD{}", field(facts, "drm_render_minor "));
    if (number_field(facts, "simd_count ") == 0) continue;
    const std::string file = fmt::format("{}/dev/dri/{}", root, render);
    if (!may_open(file)) continue;
    // A card's later partitions are not PCI devices, but each has a render node of its own.
    const std::string device = fmt::format("{}/sys/class/drm/{}/device", root, render);
    const std::string address = pci_address(device);
    GpuDevice& gpu = add(gpus, GpuVendor::kAmd, root, device, address.empty() ? render : address);
    if (std::ranges::count(gpu.files, file) == 0) gpu.files.push_back(file);
    if (const uint64_t id = number_field(facts, "unique_id "); id != 0) {
      gpu.uuid = fmt::format("GPU-{:016x}", id);
    }
  }
  return gpus;
}

// The xe driver has a folder for each tile, and i915 one for each tile's engines.
uint32_t count_tiles(const std::string& pci_folder) {
  uint32_t tiles = std::max(count_numbered(pci_folder, "tile"), 1U);
  for (const std::string& name : list_directory(pci_folder + "/drm")) {
    tiles = std::max(tiles, count_numbered(fmt::format("{}/drm/{}/gt", pci_folder, name), "gt"));
  }
  return tiles;
}

// By default, Level Zero puts the integrated GPU, which is on bus 0, after the cards.
std::vector<GpuDevice> find_intel(const std::string& root) {
  std::map<std::pair<bool, std::string>, std::string> renders;
  for (const std::string& name : list_directory(root + "/sys/class/drm")) {
    if (!name.starts_with("renderD")) continue;
    const std::string folder = fmt::format("{}/sys/class/drm/{}/device", root, name);
    if (read_attribute(folder + "/vendor") != "0x8086") continue;
    if (!may_open(fmt::format("{}/dev/dri/{}", root, name))) continue;
    const std::string address = pci_address(folder);
    renders[{address.starts_with("0000:00:"), address}] = name;
  }
  std::vector<GpuDevice> gpus;
  for (const auto& [order, render] : renders) {
    const auto& [is_integrated, address] = order;
    const std::string folder = fmt::format("{}/sys/class/drm/{}/device", root, render);
    const std::string file = fmt::format("{}/dev/dri/{}", root, render);
    GpuDevice& gpu = add(gpus, GpuVendor::kIntel, root, folder, address);
    if (std::ranges::count(gpu.files, file) == 0) gpu.files.push_back(file);
    // An integrated GPU may have a second set of engines, which is for video and is not a tile.
    gpu.tiles = is_integrated ? 1 : count_tiles(folder);
    gpu.is_integrated = is_integrated;
  }
  return gpus;
}

}  // namespace

std::vector<GpuDevice> find_gpus(const std::string& root) {
  // A machine with GPUs of two vendors nearly always computes on the vendor that comes first here.
  for (const auto find : {find_nvidia, find_amd, find_intel}) {
    if (std::vector<GpuDevice> gpus = find(root); !gpus.empty()) return gpus;
  }
  return {};
}

bool has_unused_nvidia_gpus(bool needs_uuids, const std::string& root) {
  if (list_directory(root + "/proc/driver/nvidia/gpus").empty()) return false;
  // A container has the files of only some GPUs, so one missing file says nothing.
  if (count_numbered(root + "/dev", "nvidia") == 0) return true;
  return needs_uuids && std::ranges::any_of(find_nvidia(root),
                                            [](const GpuDevice& gpu) { return gpu.uuid.empty(); });
}

std::vector<GpuDevice> gpus_granted_by_slurm(const Environment& environment) {
  if (!environment.get("SLURM_STEP_GPUS") && !environment.get("SLURM_JOB_GPUS")) return {};
  std::vector<GpuDevice> gpus;
  for (const GpuVendor vendor : {GpuVendor::kNvidia, GpuVendor::kAmd, GpuVendor::kIntel}) {
    const std::string_view list = environment.get(visibility_variable(vendor)).value_or("");
    for (const std::string_view entry : split(list, ',')) {
      const auto written = parse_number<uint16_t>(entry);
      if (!written && !is_uuid(entry) && !is_mig_name(entry)) break;
      const Gpu number(written ? *written : static_cast<uint32_t>(gpus.size()));
      if (std::ranges::count(gpus, number, &GpuDevice::number) > 0) continue;
      // Slurm itself keeps its jobs off each other's GPUs.
      gpus.push_back(
          {.vendor = vendor,
           .number = number,
           .uuid = std::string(written ? "" : entry),
           .identity = fmt::format("slurm-{:.20}/{:.50}",
                                   environment.get("SLURM_JOB_ID").value_or(""), entry)});
    }
    if (!gpus.empty()) break;
  }
  std::ranges::sort(gpus, {}, &GpuDevice::number);
  return gpus;
}

bool is_mig_name(std::string_view text) {
  constexpr size_t kLongestName = 56;
  if (!text.starts_with("MIG-") || text.size() > kLongestName) return false;
  text.remove_prefix(text.starts_with("MIG-GPU-") ? 8 : 4);
  return !text.empty() &&
         text.find_first_not_of("0123456789abcdefABCDEF-/") == std::string_view::npos;
}

const char* visibility_variable(GpuVendor vendor) {
  if (vendor == GpuVendor::kNvidia) return "CUDA_VISIBLE_DEVICES";
  return vendor == GpuVendor::kAmd ? "ROCR_VISIBLE_DEVICES" : "ZE_AFFINITY_MASK";
}

bool lists_gpus(std::string_view name) {
  return name == "CUDA_VISIBLE_DEVICES" || name == "ROCR_VISIBLE_DEVICES" ||
         name == "HIP_VISIBLE_DEVICES" || name == "GPU_DEVICE_ORDINAL" ||
         name == "ZE_AFFINITY_MASK";
}

bool numbers_gpus(std::string_view name) {
  return name == kIntelHierarchyVariable || name == kIntelOrderVariable;
}

}  // namespace rankd
