#include "lib/model/topology/hwloc_nics.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/model/topology/hwloc_machine.h"

namespace rankd {
namespace {

// Our own keys. lstopo's XML has none of them.
constexpr const char* kFabricKey = "RankdFabric";
constexpr const char* kDeviceKey = "RankdDevice";
constexpr const char* kPortKey = "RankdPort";
constexpr const char* kInterfaceKey = "RankdInterface";
constexpr const char* kDownKey = "RankdDown";
constexpr const char* kMegabitsKey = "RankdMegabits";
constexpr const char* kNearCpusKey = "RankdCpus";

// In the order of Fabric.
constexpr auto kFabricWords =
    std::to_array<std::string_view>({"Ethernet", "RoCE", "InfiniBand", "EFA", "Slingshot"});

std::string plain_or_empty(std::string_view name) {
  return std::string(is_plain_device_name(name) ? name : "");
}

void add_written_nic(hwloc_obj_t object, std::vector<Nic>& nics) {
  const auto* word = std::ranges::find(kFabricWords, info_of(object, kFabricKey));
  if (word == kFabricWords.end() ||
      !std::ranges::all_of(split(object->name, ':'), is_plain_device_name)) {
    return;
  }
  nics.push_back({.name = object->name,
                  .fabric = static_cast<Fabric>(word - kFabricWords.begin()),
                  .device = plain_or_empty(info_of(object, kDeviceKey)),
                  .port = parse_number<uint32_t>(info_of(object, kPortKey)).value_or(1),
                  .interface = plain_or_empty(info_of(object, kInterfaceKey)),
                  .is_up = info_of(object, kDownKey).empty(),
                  .megabits = parse_number<uint32_t>(info_of(object, kMegabitsKey)).value_or(0),
                  .near_cpus = CpuSet::parse(info_of(object, kNearCpusKey)).value_or(CpuSet()),
                  .bridges = listed_bridges(object)});
}

void add_listed_ports(hwloc_obj_t object, Nic nic, std::vector<Nic>& nics) {
  constexpr unsigned kEthernetClass = 0x0200;
  constexpr unsigned kIntelVendor = 0x8086;
  constexpr unsigned kCiscoVendor = 0x1137;
  const auto& pci = object->parent->attr->pcidev;
  const bool is_ethernet = pci.class_id == kEthernetClass;
  // Intel's Ethernet cards may run iWARP, and the XML does not say. Cisco's run usNIC.
  if (is_ethernet && (pci.vendor_id == kIntelVendor || pci.vendor_id == kCiscoVendor)) return;
  const auto port_fact = [&](uint32_t port, std::string_view fact) {
    return info_of(object, fmt::format("Port{}{}", port, fact).c_str());
  };
  uint32_t ports = 1;
  while (!port_fact(ports + 1, "State").empty()) ++ports;
  nic.device = object->name;
  for (nic.port = 1; nic.port <= ports; ++nic.port) {
    nic.name = ports == 1 ? nic.device : fmt::format("{}:{}", nic.device, nic.port);
    // Only InfiniBand's ports have a LID, and the state 4 is "active".
    nic.fabric =
        is_ethernet || port_fact(nic.port, "LID") == "0x0" ? Fabric::kRoce : Fabric::kInfiniBand;
    if (pci.vendor_id == kAmazonVendor) nic.fabric = Fabric::kEfa;
    const std::string_view state = port_fact(nic.port, "State");
    nic.is_up = state.empty() || state == "4";
    nics.push_back(nic);
  }
}

// hwloc 2.14 and later list a Slingshot card's device beside its interface.
bool is_slingshot_device(hwloc_obj_t object) {
  return object->name != nullptr && std::string_view(object->name).starts_with("cxi");
}

void add_listed_nic(hwloc_topology_t machine, hwloc_obj_t object, std::vector<Nic>& nics) {
  constexpr float kMostGigabytes = 1e4;
  constexpr unsigned kUsbClass = 0x0c03;
  hwloc_obj_t card = object->parent;
  if (card->type != HWLOC_OBJ_PCI_DEVICE || card->attr->pcidev.class_id == kUsbClass ||
      !is_plain_device_name(object->name) || is_slingshot_device(object)) {
    return;
  }
  const float gigabytes = card->attr->pcidev.linkspeed;
  Nic nic{.name = object->name,
          .megabits = gigabytes > 0 && gigabytes < kMostGigabytes
                          ? static_cast<uint32_t>(gigabytes * 8000)
                          : 0,
          .near_cpus = to_cpu_set(hwloc_get_non_io_ancestor_obj(machine, card)->cpuset),
          .bridges = listed_bridges(object)};
  if (object->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
    add_listed_ports(object, std::move(nic), nics);
    return;
  }
  nic.interface = nic.name;
  if (card->attr->pcidev.vendor_id == kCrayVendor) nic.fabric = Fabric::kSlingshot;
  for (hwloc_obj_t other = card->io_first_child; other != nullptr; other = other->next_sibling) {
    if (!is_slingshot_device(other)) continue;
    nic.fabric = Fabric::kSlingshot;
    nic.device = plain_or_empty(other->name);
  }
  nics.push_back(std::move(nic));
}

}  // namespace

std::vector<Nic> listed_nics(hwloc_topology_t machine) {
  std::vector<Nic> nics;
  for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_osdev(machine, object)) != nullptr;) {
    const hwloc_obj_osdev_type_t type = object->attr->osdev.type;
    if (object->name == nullptr ||
        (type != HWLOC_OBJ_OSDEV_NETWORK && type != HWLOC_OBJ_OSDEV_OPENFABRICS)) {
      continue;
    }
    if (info_of(object, kFabricKey).empty()) {
      add_listed_nic(machine, object, nics);
    } else {
      add_written_nic(object, nics);
    }
  }
  return nics;
}

void write_nic(const Nic& nic, std::string& xml) {
  xml += fmt::format("<object type=\"OSDev\" name=\"{}\" osdev_type=\"2\">\n", nic.name);
  write_info(kFabricKey, kFabricWords.at(static_cast<size_t>(nic.fabric)), xml);
  write_info(kDeviceKey, nic.device, xml);
  write_info(kPortKey, std::to_string(nic.port), xml);
  write_info(kInterfaceKey, nic.interface, xml);
  write_info(kDownKey, nic.is_up ? "" : "1", xml);
  write_info(kMegabitsKey, std::to_string(nic.megabits), xml);
  write_info(kNearCpusKey, nic.near_cpus.value_or(CpuSet()).to_string(), xml);
  write_bridges(nic.bridges, xml);
  xml += "</object>\n";
}

}  // namespace rankd
