// Keeps a cgroup's processes from some character devices.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

struct DeviceNumber {
  bool operator==(const DeviceNumber&) const = default;

  uint32_t major = 0;
  // Unset is every device of that driver.
  std::optional<uint32_t> minor;
};

// Nothing if the file is no character device.
std::optional<DeviceNumber> device_number_of(const std::string& file);

// Version 1 has a controller for this. In version 2 it attaches a BPF program, which needs root.
// Either lasts as long as the cgroup, and a second call can only deny more.
Result<> deny_devices(const std::string& cgroup, std::span<const DeviceNumber> devices);

}  // namespace rankd
