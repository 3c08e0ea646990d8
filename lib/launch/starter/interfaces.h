// This machine's network interfaces, and the user's choice among them.
#pragma once

#include <sys/socket.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

struct InterfaceAddress {
  std::string interface;
  std::string address;
  bool is_loopback = false;
};

// An IP address as text. Empty for one that another machine could not use as it is written.
std::string portable_address(const sockaddr* address);

// The portable addresses of the interfaces that are up.
Result<std::vector<InterfaceAddress>> list_interfaces();

// The addresses that `choice` allows, which is written as HostAccess::interfaces is. A loopback
// address is among them only if `choice` names it, or if there is no choice and no other address.
Result<std::vector<std::string>> choose_addresses(std::span<const InterfaceAddress> all,
                                                  std::string_view choice);

}  // namespace rankd
