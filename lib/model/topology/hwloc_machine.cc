#include "lib/model/topology/hwloc_machine.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "lib/base/core/text.h"
#include "lib/model/topology/hwloc_nics.h"

namespace rankd {
namespace {

// The names that hwloc's back ends give to GPUs. Of two names for one device, the earlier wins.
struct Backend {
  std::string_view prefix;
  GpuVendor vendor;
  const char* uuid_key;
};
constexpr std::array kBackends = {
    Backend{"nvml", GpuVendor::kNvidia, "NVIDIAUUID"},
    Backend{"cuda", GpuVendor::kNvidia, "NVIDIAUUID"},
    Backend{"rsmi", GpuVendor::kAmd, "AMDUUID"},
    Backend{"ze", GpuVendor::kIntel, "LevelZeroUUID"},
};

// Our own keys.
constexpr const char* kIntegratedKey = "RankdIntegrated";
constexpr const char* kBridgesKey = "RankdBridges";

// hwloc loads its plugins when the first topology is made, which takes longer than a whole launch,
// and only a variable can stop it. This makes a first topology, which lives as long as the process,
// under a private copy of the environment. Unlike setenv(), that is safe beside threads that read.
class PluginBlock {
 public:
  PluginBlock() {
    char** const original = environ;
    entries_.push_back(setting_.data());
    for (char** entry = original; entry != nullptr && *entry != nullptr; ++entry) {
      entries_.push_back(*entry);
    }
    entries_.push_back(nullptr);
    environ = entries_.data();
    hwloc_topology_t first = nullptr;
    if (hwloc_topology_init(&first) == 0) first_.reset(first);
    environ = original;
  }

 private:
  std::string setting_ = "HWLOC_PLUGINS_PATH=";
  std::vector<char*> entries_;
  HwlocMachine first_{nullptr, hwloc_topology_destroy};
};

std::vector<GpuDevice> gpus_of_backend(hwloc_topology_t machine, const Backend& backend) {
  std::map<uint32_t, GpuDevice> numbered;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(machine, device)) != nullptr;) {
    const std::string_view name = device->name == nullptr ? "" : device->name;
    if (!name.starts_with(backend.prefix)) continue;
    const auto number = parse_number<uint32_t>(name.substr(backend.prefix.size()));
    if (!number) continue;
    std::string uuid(info_of(device, backend.uuid_key));
    if (!uuid.empty() && !uuid.starts_with("GPU-") && !is_mig_name(uuid)) uuid.insert(0, "GPU-");
    const CpuSet near = to_cpu_set(hwloc_get_non_io_ancestor_obj(machine, device)->cpuset);
    numbered[*number] = {backend.vendor, Gpu(*number), near, uuid};
    // hwloc lists the tiles of "ze1" as its children "ze1.0" and "ze1.1".
    if (backend.vendor == GpuVendor::kIntel)
      numbered[*number].tiles = std::max(device->io_arity, 1U);
    numbered[*number].is_integrated = !info_of(device, kIntegratedKey).empty();
    numbered[*number].bridges = listed_bridges(device);
  }
  std::vector<GpuDevice> gpus;
  gpus.reserve(numbered.size());
  for (auto& [number, gpu] : numbered) gpus.push_back(std::move(gpu));
  return gpus;
}

// Without a vendor's back end, hwloc still lists the PCI devices, in bus order.
std::vector<GpuDevice> gpus_on_bus(hwloc_topology_t machine, GpuVendor vendor, unsigned vendor_id) {
  constexpr unsigned kDisplayClass = 0x03;
  constexpr unsigned kAcceleratorClass = 0x12;
  std::map<std::array<unsigned, 3>, hwloc_obj_t> by_address;
  for (hwloc_obj_t card = nullptr; (card = hwloc_get_next_pcidev(machine, card)) != nullptr;) {
    const auto& pci = card->attr->pcidev;
    const unsigned kind = pci.class_id >> 8;
    if (pci.vendor_id != vendor_id || (kind != kDisplayClass && kind != kAcceleratorClass))
      continue;
    by_address[{pci.domain, pci.bus, pci.dev}] = card;
  }
  std::vector<GpuDevice> gpus;
  gpus.reserve(by_address.size());
  for (const auto& [address, card] : by_address) {
    gpus.push_back({.vendor = vendor,
                    .number = Gpu(static_cast<uint32_t>(gpus.size())),
                    .near_cpus = to_cpu_set(hwloc_get_non_io_ancestor_obj(machine, card)->cpuset),
                    .bridges = listed_bridges(card)});
  }
  return gpus;
}

std::string mask_text(hwloc_const_bitmap_t bitmap) {
  std::string text(static_cast<size_t>(hwloc_bitmap_snprintf(nullptr, 0, bitmap)), '\0');
  hwloc_bitmap_snprintf(text.data(), text.size() + 1, bitmap);
  return text;
}

std::string mask_text(const CpuSet& cpus) {
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bitmap(hwloc_bitmap_alloc(),
                                                                             hwloc_bitmap_free);
  for (const OsCpu cpu : cpus) hwloc_bitmap_set(bitmap.get(), cpu.value);
  return mask_text(bitmap.get());
}

void write_gpu(const GpuDevice& gpu, std::string& xml) {
  const Backend& backend = *std::ranges::find(kBackends, gpu.vendor, &Backend::vendor);
  xml += fmt::format("<object type=\"OSDev\" name=\"{}{}\" osdev_type=\"1\">\n", backend.prefix,
                     gpu.number.value);
  write_info(backend.uuid_key, gpu.uuid, xml);
  write_info(kIntegratedKey, gpu.is_integrated ? "1" : "", xml);
  write_bridges(gpu.bridges, xml);
  for (uint32_t tile = 0; gpu.tiles > 1 && tile < gpu.tiles; ++tile) {
    xml += fmt::format("<object type=\"OSDev\" name=\"{}{}.{}\" osdev_type=\"1\"/>\n",
                       backend.prefix, gpu.number.value, tile);
  }
  xml += "</object>\n";
}

// Writes `object`, its children and `nics`. Each GPU is written under the smallest object that
// covers its CPUs, and is then removed from `gpus`.
void write_object(hwloc_obj_t object, std::vector<GpuDevice>& gpus, std::span<const Nic> nics,
                  std::string& xml) {
  const std::string cpus = mask_text(object->cpuset);
  const std::string nodes = mask_text(object->nodeset);
  xml += fmt::format("<object type=\"{}\"", hwloc_obj_type_string(object->type));
  if (object->type == HWLOC_OBJ_PU || object->type == HWLOC_OBJ_NUMANODE) {
    xml += fmt::format(" os_index=\"{}\"", object->os_index);
  }
  xml +=
      fmt::format(R"( cpuset="{}" complete_cpuset="{}" nodeset="{}" complete_nodeset="{}")", cpus,
                  mask_text(object->complete_cpuset), nodes, mask_text(object->complete_nodeset));
  if (object->parent == nullptr) {
    xml += fmt::format(R"( allowed_cpuset="{}" allowed_nodeset="{}")", cpus, nodes);
  }
  if (hwloc_obj_type_is_cache(object->type) != 0) {
    const auto& cache = object->attr->cache;
    xml += fmt::format(R"( cache_size="{}" depth="{}" cache_linesize="{}" cache_type="{}")",
                       cache.size, cache.depth, cache.linesize, static_cast<int>(cache.type));
  }
  xml += ">\n";
  for (hwloc_obj_t child = object->memory_first_child; child != nullptr;
       child = child->next_sibling) {
    write_object(child, gpus, {}, xml);
  }
  for (hwloc_obj_t child : std::span(object->children, object->arity))
    write_object(child, gpus, {}, xml);
  for (const Nic& nic : nics) write_nic(nic, xml);
  if (!gpus.empty() && object->type != HWLOC_OBJ_NUMANODE && object->type != HWLOC_OBJ_PU) {
    const CpuSet covered = to_cpu_set(object->cpuset);
    std::erase_if(gpus, [&](const GpuDevice& gpu) {
      if (!covered.includes(gpu.near_cpus)) return false;
      write_gpu(gpu, xml);
      return true;
    });
  }
  xml += "</object>\n";
}

void write_core_kind(const CpuSet& cpus, int efficiency, std::string& xml) {
  if (cpus.empty()) return;
  xml += fmt::format("<cpukind cpuset=\"{}\" forced_efficiency=\"{}\"/>\n", mask_text(cpus),
                     efficiency);
}

}  // namespace

Result<HwlocMachine> new_hwloc_machine() {
  static const PluginBlock kPluginBlock;
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) return fail_errno("cannot start hwloc");
  return HwlocMachine(machine, hwloc_topology_destroy);
}

CpuSet to_cpu_set(hwloc_const_bitmap_t bitmap) {
  CpuSet cpus;
  // An infinite bitmap has no last bit, and gives the empty set.
  const int last = hwloc_bitmap_last(bitmap);
  for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0 && cpu <= last;
       cpu = hwloc_bitmap_next(bitmap, cpu)) {
    cpus.insert(OsCpu(static_cast<uint32_t>(cpu)));
  }
  return cpus;
}

std::string_view info_of(hwloc_obj_t object, const char* key) {
  const char* value = hwloc_obj_get_info_by_name(object, key);
  return value == nullptr ? "" : value;
}

void write_info(std::string_view key, std::string_view value, std::string& xml) {
  if (!value.empty()) xml += fmt::format("<info name=\"{}\" value=\"{}\"/>\n", key, value);
}

BridgePath listed_bridges(hwloc_obj_t device) {
  const std::vector<std::string_view> noted = split_words(info_of(device, kBridgesKey));
  BridgePath bridges(noted.begin(), noted.end());
  for (hwloc_obj_t above = device; above != nullptr; above = above->parent) {
    if (above->type == HWLOC_OBJ_BRIDGE)
      bridges.insert(bridges.begin(), std::to_string(above->logical_index));
  }
  return bridges;
}

void write_bridges(const BridgePath& bridges, std::string& xml) {
  write_info(kBridgesKey, fmt::to_string(fmt::join(bridges, " ")), xml);
}

std::vector<GpuDevice> listed_gpus(hwloc_topology_t machine) {
  for (const Backend& backend : kBackends) {
    if (auto gpus = gpus_of_backend(machine, backend); !gpus.empty()) return gpus;
  }
  if (auto gpus = gpus_on_bus(machine, GpuVendor::kNvidia, 0x10de); !gpus.empty()) return gpus;
  return gpus_on_bus(machine, GpuVendor::kAmd, 0x1002);
}

CpuSet listed_efficiency_cpus(hwloc_topology_t machine) {
  const int kinds = hwloc_cpukinds_get_nr(machine, 0);
  if (kinds < 2) return {};
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bitmap(hwloc_bitmap_alloc(),
                                                                             hwloc_bitmap_free);
  CpuSet atoms;
  CpuSet weakest;
  for (int kind = 0; kind < kinds; ++kind) {
    int efficiency = -1;
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    hwloc_cpukinds_get_info(machine, static_cast<unsigned>(kind), bitmap.get(), &efficiency, &count,
                            &infos, 0);
    if (efficiency == 0) weakest = to_cpu_set(bitmap.get());
    for (const hwloc_info_s& fact : std::span(infos, count)) {
      if (std::string_view(fact.value) == "IntelAtom") atoms |= to_cpu_set(bitmap.get());
    }
  }
  return atoms.empty() ? weakest : atoms;
}

std::string shape_xml(hwloc_topology_t machine, std::span<const GpuDevice> gpus,
                      std::span<const Nic> nics, const CpuSet& efficiency_cpus) {
  std::string xml =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
      "<topology version=\"2.0\">\n";
  std::vector<GpuDevice> unwritten(gpus.begin(), gpus.end());
  hwloc_obj_t root = hwloc_get_root_obj(machine);
  write_object(root, unwritten, nics, xml);
  if (!efficiency_cpus.empty()) {
    write_core_kind(efficiency_cpus, 0, xml);
    write_core_kind(to_cpu_set(root->cpuset) - efficiency_cpus, 1, xml);
  }
  return xml + "</topology>\n";
}

}  // namespace rankd
