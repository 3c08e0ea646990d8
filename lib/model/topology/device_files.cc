#include "lib/model/topology/device_files.h"

#include <algorithm>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

std::string read_attribute(const std::string& path) {
  return std::string(trim(read_file(path).value_or("")));
}

std::vector<std::string> sorted_directory(const std::string& path) {
  std::vector<std::string> names = list_directory(path);
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
  return names;
}

// The real path is such as /sys/devices/pci0000:c0/0000:c0:01.1/0000:c1:00.0.
BridgePath bridges_above(const std::string& folder) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(folder, error);
  BridgePath bridges;
  for (const std::string_view name : split(path, '/')) {
    const auto colons = std::ranges::count(name, ':');
    if (name.starts_with("pci") ? colons == 1 : colons == 2 && !bridges.empty())
      bridges.emplace_back(name);
  }
  // The last address is the device's own.
  if (!bridges.empty()) bridges.pop_back();
  return bridges;
}

}  // namespace rankd
