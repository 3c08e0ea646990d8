// Reads the files in which the kernel's drivers describe their devices. A file that is missing
// reads as empty, since each driver and each release has other files.
#pragma once

#include <string>
#include <vector>

namespace rankd {

// The PCI bridges above a device, from the host bridge down. The names mean nothing, but the paths
// of two devices begin with the bridges that the devices have in common. Empty if unknown.
using BridgePath = std::vector<std::string>;

// The file's text, without the white space at either end.
std::string read_attribute(const std::string& path);

// The names in a folder, in an order that puts "node2" before "node10".
std::vector<std::string> sorted_directory(const std::string& path);

// `folder` is a device's folder in sysfs, or a link to that folder.
BridgePath bridges_above(const std::string& folder);

}  // namespace rankd
