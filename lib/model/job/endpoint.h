#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "rankd/wire/node.pb.h"

namespace rankd {

// One end of a job's packets: the shepherd on one of its nodes, or its launcher, rankrun.
class Endpoint {
 public:
  // `index` is a position in Plan.nodes.
  static constexpr Endpoint of_node(uint32_t index) { return Endpoint(index); }
  static constexpr Endpoint launcher() { return Endpoint(kLauncherOnWire); }

  // Messages have one number for both kinds: a node's index, or the largest number for the
  // launcher.
  static constexpr Endpoint from_wire(uint32_t number) { return Endpoint(number); }
  constexpr uint32_t to_wire() const { return number_; }

  constexpr bool is_launcher() const { return number_ == kLauncherOnWire; }
  // The node's index, or nothing for the launcher.
  constexpr std::optional<uint32_t> node() const {
    return is_launcher() ? std::nullopt : std::optional(number_);
  }

  constexpr auto operator<=>(const Endpoint&) const = default;

 private:
  static constexpr uint32_t kLauncherOnWire = UINT32_MAX;

  constexpr explicit Endpoint(uint32_t number) : number_(number) {}

  uint32_t number_;
};

// The address of the rankd through which `end` is reached. Null if the routes have none.
inline const std::string* find_address(const wire::Routes& routes, Endpoint end) {
  const auto found = routes.addresses().find(end.to_wire());
  return found == routes.addresses().end() ? nullptr : &found->second;
}

}  // namespace rankd
