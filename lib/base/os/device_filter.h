// Denies a cgroup's processes access to chosen character devices, such as other jobs' GPUs.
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
  // If unset, the entry stands for every device with this major number.
  std::optional<uint32_t> minor;
};

// Returns nothing if the file is not a character device.
std::optional<DeviceNumber> device_number_of(const std::string& file);

// Denies `devices` to the cgroup. Version 1 uses the devices controller; version 2 attaches a BPF
// program, which needs root. The rule lasts as long as the cgroup, and a second call can only deny
// more.
Result<> deny_devices(const std::string& cgroup, std::span<const DeviceNumber> devices);

}  // namespace rankd
