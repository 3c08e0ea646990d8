#include "lib/model/placement/gpu_visibility.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/model/placement/gpu_choice.h"

namespace rankd {
namespace {

// Level Zero reads an empty list as all devices.
std::string list_entry(GpuVendor vendor, const std::vector<std::string>& devices) {
  const bool needs_stop = devices.empty() && vendor == GpuVendor::kIntel;
  return fmt::format("{}={}{}", visibility_variable(vendor), fmt::join(devices, ","),
                     needs_stop ? "-1" : "");
}

// The host's number for each device that the job can open, in order of the job's numbers.
std::vector<uint32_t> host_numbers(const Topology& topology, const GpuSet& visible,
                                   const Environment& variables) {
  std::vector<uint32_t> numbers;
  for (const auto& [number, unit] : number_devices(topology, variables)) {
    if (visible.contains(unit.card)) numbers.push_back(number);
  }
  return numbers;
}

// Renumbers the vendor's device list. An entry is a number, a number and a tile as in "1.0", or a
// UUID. UUIDs stay unchanged.
std::string renumber(const Topology& topology, const GpuSet& visible, const Environment& variables,
                     const auto& translate) {
  if (topology.gpu_devices().empty()) return {};
  const GpuVendor vendor = topology.gpu_devices().front().vendor;
  const std::string_view list = variables.get(visibility_variable(vendor)).value_or("");
  if (list.empty()) return {};
  const std::vector<uint32_t> numbers = host_numbers(topology, visible, variables);
  std::vector<std::string> devices;
  for (const std::string_view piece : split(list, ',')) {
    const std::string_view text = trim(piece);
    const std::string_view head = text.substr(0, text.find('.'));
    const std::optional<uint32_t> number = parse_number<uint32_t>(head);
    if (!number) {
      devices.emplace_back(text);
    } else if (const std::optional<size_t> other = translate(numbers, *number)) {
      devices.push_back(fmt::format("{}{}", *other, text.substr(head.size())));
    }
  }
  return list_entry(vendor, devices);
}

}  // namespace

std::vector<std::string> variables_for_no_gpu(const Topology& topology) {
  if (topology.gpu_devices().empty()) return {};
  return {list_entry(topology.gpu_devices().front().vendor, {})};
}

std::vector<std::string> variables_within(const Topology& topology, const GpuSet& visible,
                                          const Environment& inherited) {
  // Only the vendor's runtime can read a list of UUIDs or MIG instances.
  const Result<VisibleGpus> named = VisibleGpus::find(topology, {}, inherited);
  if (!named) return {};
  const GpuUnits units = units_on(named->units(), visible);
  return units.empty() ? variables_for_no_gpu(topology) : named->variables(units);
}

std::string with_job_numbers(const Topology& topology, const GpuSet& visible,
                             const Environment& variables) {
  return renumber(topology, visible, variables,
                  [](const std::vector<uint32_t>& numbers, uint32_t on_host) {
                    const auto found = std::ranges::find(numbers, on_host);
                    return found == numbers.end() ? std::nullopt
                                                  : std::optional<size_t>(found - numbers.begin());
                  });
}

std::string with_host_numbers(const Topology& topology, const GpuSet& visible,
                              const Environment& variables) {
  return renumber(
      topology, visible, variables, [](const std::vector<uint32_t>& numbers, uint32_t in_job) {
        return in_job < numbers.size() ? std::optional<size_t>(numbers[in_job]) : std::nullopt;
      });
}

}  // namespace rankd
