// Checks and comparisons of host names and addresses. They ignore case, and never ask DNS.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// Whether the name always means this machine, as "localhost" does.
bool is_loopback_name(std::string_view name);

// The name without its domain. An IP address stays whole.
std::string_view first_label(std::string_view name);

// "n1" and "n1.site.org" are one host, while "n1.a.org" and "n1.b.org" are two.
bool is_same_host(std::string_view left, std::string_view right);

// Whether a certificate may have this name: letters, digits, '.', '-' and '_'.
bool is_valid_name(std::string_view name);

// Whether a node may have this name: one that is_valid_name() accepts, or an IPv6 address without
// brackets, such as "fd00::2" or "fe80::2%ib0".
bool is_node_name(std::string_view name);

// Whether an address may have this host: a name that is_valid_name() accepts, or an IPv6 address in
// brackets.
bool is_address_host(std::string_view host);

struct Address {
  // An IPv6 address keeps its brackets.
  std::string host;
  uint16_t port = 0;
};

// Takes "HOST:PORT" or "[IPV6]:PORT".
std::optional<Address> parse_address(std::string_view text);

}  // namespace rankd
