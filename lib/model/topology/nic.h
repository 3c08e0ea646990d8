#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/sets/id_set.h"
#include "lib/model/topology/device_files.h"

namespace rankd {

// The kind of network that a card is on. Cards on different fabrics cannot reach each other.
enum class Fabric {
  // Only TCP works. An iWARP card counts as this, because UCX and NCCL cannot drive its RDMA.
  kEthernet,
  kRoce,
  // Omni-Path counts as this.
  kInfiniBand,
  kEfa,
  kSlingshot,
};

// One port of a network card.
struct Nic {
  bool operator==(const Nic&) const = default;

  // For users, such as "mlx5_0", "hsn0" or, on a card with several ports, "mlx4_0:2".
  std::string name;
  Fabric fabric = Fabric::kEthernet;
  // The device as the fabric's own libraries name it, such as "mlx5_0" or "cxi0", and its port.
  // Empty for Ethernet, and where it is unknown.
  std::string device;
  uint32_t port = 1;
  // On Ethernet and Slingshot: the interface for TCP. Empty if it has no IP address.
  std::string interface;
  // False also for a port that this process cannot use.
  bool is_up = true;
  // 0 if unknown. A saved topology has only the speed of the card's PCI link.
  uint32_t megabits = 0;
  // The CPUs that are closest to the card. Unset if unknown, and empty if the cgroup allows none.
  std::optional<CpuSet> near_cpus;
  BridgePath bridges;
};

// The PCI vendors whose cards are known by that alone.
inline constexpr uint32_t kAmazonVendor = 0x1d0f;
inline constexpr uint32_t kCrayVendor = 0x17db;

// Finds the machine's network cards in sysfs. Virtual and USB interfaces are left out.
// `root` is prefixed to every path.
std::vector<Nic> find_nics(const std::string& root = "");

// Whether a device's name can stand in the libraries' lists, and in XML, as it is.
bool is_plain_device_name(std::string_view name);

}  // namespace rankd
