#include "lib/topology/gpu_device.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "lib/base/text.h"
#include "lib/os/files.h"

namespace rankd {
namespace {

std::string contents(const std::string& path) {
  return std::string(trim(read_file(path).value_or("")));
}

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

std::vector<std::string> sorted_directory(const std::string& path) {
  std::vector<std::string> names = list_directory(path);
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  return names;
}

void add(std::vector<GpuDevice>& gpus, GpuVendor vendor, const std::string& pci_folder,
         std::string_view uuid) {
  gpus.push_back({vendor, Gpu(static_cast<uint32_t>(gpus.size())),
                  CpuSet::parse_or_empty(contents(pci_folder + "/local_cpulist")),
                  std::string(uuid)});
}

std::vector<GpuDevice> find_nvidia(const std::string& root) {
  std::vector<GpuDevice> gpus;
  const std::string folder = root + "/proc/driver/nvidia/gpus/";
  for (const std::string& address : sorted_directory(folder)) {
    const std::string facts = contents(folder + address + "/information");
    if (field(facts, "GPU Excluded:") == "Yes") continue;
    if (!may_open(fmt::format("{}/dev/nvidia{}", root, field(facts, "Device Minor:")))) continue;
    add(gpus, GpuVendor::kNvidia, fmt::format("{}/sys/bus/pci/devices/{}", root, address),
        field(facts, "GPU UUID:"));
  }
  if (!gpus.empty()) return gpus;
  // Sandboxes pass the device files through, but not the driver's folder.
  for (const std::string& name : sorted_directory(root + "/dev")) {
    if (name.starts_with("nvidia") && parse_number<uint32_t>(name.substr(6)) &&
        may_open(fmt::format("{}/dev/{}", root, name))) {
      gpus.push_back({GpuVendor::kNvidia, Gpu(static_cast<uint32_t>(gpus.size()))});
    }
  }
  return gpus;
}

// ROCm counts in the order of the compute driver's nodes, which is not bus order.
std::vector<GpuDevice> find_amd(const std::string& root) {
  std::vector<GpuDevice> gpus;
  const std::string folder = root + "/sys/class/kfd/kfd/topology/nodes/";
  for (const std::string& node : sorted_directory(folder)) {
    const std::string facts = contents(folder + node + "/properties");
    const std::string render = fmt::format("renderD{}", field(facts, "drm_render_minor "));
    if (number_field(facts, "simd_count ") == 0) continue;
    if (!may_open(fmt::format("{}/dev/dri/{}", root, render))) continue;
    const uint64_t id = number_field(facts, "unique_id ");
    add(gpus, GpuVendor::kAmd, fmt::format("{}/sys/class/drm/{}/device", root, render),
        id == 0 ? "" : fmt::format("GPU-{:016x}", id));
  }
  return gpus;
}

// Level Zero puts the integrated GPU, which is on bus 0, after the cards.
std::vector<GpuDevice> find_intel(const std::string& root) {
  std::map<std::pair<bool, std::string>, std::string> folders;
  for (const std::string& name : list_directory(root + "/sys/class/drm")) {
    if (!name.starts_with("renderD")) continue;
    const std::string folder = fmt::format("{}/sys/class/drm/{}/device", root, name);
    if (contents(folder + "/vendor") != "0x8086") continue;
    if (!may_open(fmt::format("{}/dev/dri/{}", root, name))) continue;
    const std::string address(field(contents(folder + "/uevent"), "PCI_SLOT_NAME="));
    folders[{address.starts_with("0000:00:"), address}] = folder;
  }
  std::vector<GpuDevice> gpus;
  for (const auto& [order, folder] : folders) add(gpus, GpuVendor::kIntel, folder, "");
  return gpus;
}

}  // namespace

std::vector<GpuDevice> find_gpus(const std::string& root) {
  // A machine with two vendors' GPUs nearly always computes on the earlier of these.
  for (const auto find : {find_nvidia, find_amd, find_intel}) {
    if (std::vector<GpuDevice> gpus = find(root); !gpus.empty()) return gpus;
  }
  return {};
}

}  // namespace rankd
