#include "lib/model/topology/nic.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <memory>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// These include the members of a bond or a bridge. A link-local IPv6 address does not count.
std::set<std::string> interfaces_without_address() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::set<std::string> names;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next)
    names.insert(entry->ifa_name);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
    const auto* six = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
    if (family == AF_INET || (family == AF_INET6 && six->sin6_scope_id == 0))
      names.erase(entry->ifa_name);
  }
  return names;
}

// A server's management processor often appears as a USB interface.
bool is_on_a_card(const std::string& device) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(device, error);
  return !error && !path.contains("/usb");
}

Nic nic_at(const std::string& device) {
  Nic nic{.bridges = bridges_above(device)};
  // A virtio device lies one level below its PCI function.
  std::string near = read_attribute(device + "/local_cpulist");
  if (near.empty()) near = read_attribute(device + "/../local_cpulist");
  if (auto cpus = CpuSet::parse(near); cpus && !cpus->empty()) nic.near_cpus = *std::move(cpus);
  return nic;
}

bool has_vendor(const std::string& device, uint32_t vendor) {
  return read_attribute(device + "/vendor") == fmt::format("{:#06x}", vendor);
}

// A container sees every card in sysfs, but may lack the files through which to use them.
bool is_out_of_reach(const std::string& root, const std::string& device) {
  return std::ranges::any_of(
      list_directory(device + "/infiniband_verbs"), [&](const std::string& file) {
        return access(fmt::format("{}/dev/infiniband/{}", root, file).c_str(), R_OK | W_OK) != 0;
      });
}

void add_rdma_ports(const std::string& root, const std::string& folder, const std::string& name,
                    std::vector<Nic>& nics) {
  const bool is_efa = has_vendor(folder + "/device", kAmazonVendor);
  // The types "RNIC", which is iWARP, and "usNIC" are found through their interfaces.
  if (read_attribute(folder + "/node_type").contains("NIC")) return;
  const Nic card = nic_at(folder + "/device");
  const std::vector<std::string> ports = sorted_directory(folder + "/ports");
  for (const std::string& port : ports) {
    const auto read_of_port = [&](std::string_view file) {
      return read_attribute(fmt::format("{}/ports/{}/{}", folder, port, file));
    };
    Nic& nic = nics.emplace_back(card);
    nic.device = name;
    nic.port = parse_number<uint32_t>(port).value_or(1);
    nic.name = ports.size() == 1 ? name : fmt::format("{}:{}", name, nic.port);
    nic.fabric = read_of_port("link_layer") == "Ethernet" ? Fabric::kRoce : Fabric::kInfiniBand;
    if (is_efa) nic.fabric = Fabric::kEfa;
    nic.is_up =
        read_of_port("state").ends_with("ACTIVE") && !is_out_of_reach(root, folder + "/device");
    // The rate is such as "200 Gb/sec (4X HDR)" or "2.5 Gb/sec (1X SDR)".
    const std::string rate = read_of_port("rate");
    nic.megabits =
        1000U * parse_number<uint16_t>(rate.substr(0, rate.find_first_of(" ."))).value_or(0);
  }
}

Nic nic_of_interface(const std::string& folder, const std::string& name, bool has_address) {
  Nic nic = nic_at(folder + "/device");
  nic.name = name;
  if (has_address) nic.interface = name;
  // The numbers of a Slingshot card's device and of its interface need not agree.
  const std::vector<std::string> devices = list_directory(folder + "/device/cxi");
  if (devices.size() == 1 && is_plain_device_name(devices.front())) nic.device = devices.front();
  if (!nic.device.empty() || has_vendor(folder + "/device", kCrayVendor))
    nic.fabric = Fabric::kSlingshot;
  // Some drivers never report a state.
  const std::string state = read_attribute(folder + "/operstate");
  nic.is_up = (state == "up" || state == "unknown") && (has_address || !nic.device.empty());
  nic.megabits = parse_number<uint32_t>(read_attribute(folder + "/speed")).value_or(0);
  return nic;
}

}  // namespace

std::vector<Nic> find_nics(const std::string& root) {
  std::vector<Nic> nics;
  const auto for_each_card = [&](std::string_view device_class, const auto& add) {
    const std::string parent = fmt::format("{}/sys/class/{}/", root, device_class);
    for (const std::string& name : sorted_directory(parent)) {
      const std::string folder = parent + name;
      if (is_plain_device_name(name) && is_on_a_card(folder + "/device")) add(folder, name);
    }
  };
  for_each_card("infiniband", [&](const std::string& folder, const std::string& name) {
    add_rdma_ports(root, folder, name, nics);
  });
  const std::set<std::string> without_address = interfaces_without_address();
  for_each_card("net", [&](const std::string& folder, const std::string& name) {
    nics.push_back(nic_of_interface(folder, name, !without_address.contains(name)));
  });
  return nics;
}

bool is_plain_device_name(std::string_view name) {
  constexpr size_t kLongestName = 64;
  return !name.empty() && name.size() <= kLongestName &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return letter < 128 && (std::isalnum(letter) != 0 ||
                                   std::string_view("_-.").contains(static_cast<char>(letter)));
         });
}

}  // namespace rankd
