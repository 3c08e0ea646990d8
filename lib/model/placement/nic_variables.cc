#include "lib/model/placement/nic_variables.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr std::string_view kNicSettingsVariable = "RANKD_NIC_SETTINGS";
constexpr std::string_view kVerbsDeviceVariable = "FI_VERBS_DEVICE_NAME";

// libfabric's verbs provider reads a name as a prefix, so "mlx5_1" would choose "mlx5_10" too.
bool begins_another_name(const Topology& topology, const std::string& device) {
  return std::ranges::any_of(topology.nics(), [&](const Nic& other) {
    return other.device != device && other.device.starts_with(device);
  });
}

}  // namespace

std::vector<std::string> variables_for_nics(const Topology& topology,
                                            std::span<const Nic* const> chosen) {
  std::vector<std::string> devices;
  std::vector<std::string> ports;
  std::vector<std::string> interfaces;
  for (const Nic* nic : chosen) {
    if (!nic->interface.empty()) interfaces.push_back(nic->interface);
    if (nic->device.empty()) continue;
    devices.push_back(nic->device);
    ports.push_back(fmt::format("{}:{}", nic->device, nic->port));
  }
  std::vector<std::string> entries;
  // NCCL reads names as prefixes, unless its list begins with "=".
  const auto set_list = [&](std::string_view name, const std::vector<std::string>& items) {
    if (!items.empty())
      entries.push_back(fmt::format("{}={}{}", name, name.starts_with("NCCL_") ? "=" : "",
                                    fmt::join(items, ",")));
  };
  const Fabric fabric = chosen.front()->fabric;
  if (fabric == Fabric::kEfa) {
    set_list("FI_EFA_IFACE", devices);
  } else if (fabric == Fabric::kSlingshot) {
    set_list("FI_CXI_DEVICE_NAME", devices);
  } else if (!devices.empty()) {
    set_list("UCX_NET_DEVICES", ports);
    set_list("NCCL_IB_HCA", ports);
    // PSM3 takes only one name, and so do older releases of the verbs provider.
    if (!begins_another_name(topology, devices.front()))
      set_list(kVerbsDeviceVariable, {devices.front()});
    set_list("PSM3_NIC", {devices.front()});
    return entries;
  }
  set_list("UCX_NET_DEVICES", interfaces);
  set_list("NCCL_SOCKET_IFNAME", interfaces);
  if (!interfaces.empty()) set_list("FI_TCP_IFACE", {interfaces.front()});
  return entries;
}

std::string_view find_users_choice(std::string_view entry, const Environment& environment) {
  // The verbs provider applies both of its filters, which together may leave no device.
  constexpr std::string_view kVerbsInterfaceVariable = "FI_VERBS_IFACE";
  const std::string_view name = entry.substr(0, entry.find('='));
  if (environment.get(name)) return name;
  if (name == kVerbsDeviceVariable && environment.get(kVerbsInterfaceVariable))
    return kVerbsInterfaceVariable;
  return {};
}

void set_nic_variables(const v1::Binding& binding, Environment& environment) {
  std::vector<std::string_view> settings;
  for (const std::string& entry : binding.nic_environment()) {
    if (!find_users_choice(entry, environment).empty()) continue;
    environment.put(entry);
    settings.emplace_back(entry);
  }
  if (!settings.empty())
    environment.set(kNicSettingsVariable, fmt::to_string(fmt::join(settings, " ")));
}

void drop_enclosing_nic_variables(Environment& environment) {
  const std::string text(environment.get(kNicSettingsVariable).value_or(""));
  if (text.empty()) return;
  const std::vector<std::string_view> settings = split_words(text);
  environment.erase_if([&](std::string_view name) {
    const std::string entry = fmt::format("{}={}", name, environment.get(name).value_or(""));
    return name == kNicSettingsVariable || std::ranges::count(settings, entry) > 0;
  });
}

}  // namespace rankd
