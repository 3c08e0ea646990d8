#include "lib/base/sets/host_name.h"

#include <arpa/inet.h>

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {

bool is_loopback_name(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower == "localhost" || lower == "localhost.localdomain" || lower == "127.0.0.1" ||
         lower == "::1";
}

std::string_view first_label(std::string_view name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string_view::npos;
  return is_address ? name : name.substr(0, name.find('.'));
}

bool is_same_host(std::string_view left, std::string_view right) {
  const std::string one = to_lower(left);
  const std::string other = to_lower(right);
  return one == other || first_label(one) == other || one == first_label(other);
}

bool is_valid_name(std::string_view name) {
  constexpr size_t kLongestName = 253;
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  return !name.empty() && name.size() <= kLongestName && name.front() != '.' &&
         name.front() != '-' && std::ranges::all_of(name, allowed);
}

bool is_node_name(std::string_view name) {
  if (!name.contains(':')) return is_valid_name(name);
  const size_t percent = name.find('%');
  if (percent != std::string_view::npos && !is_valid_name(name.substr(percent + 1))) return false;
  const std::string address(name.substr(0, percent));
  in6_addr parsed{};
  return !address.contains('\0') && inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
}

bool is_address_host(std::string_view host) {
  if (!host.starts_with('[') || !host.ends_with(']')) return is_valid_name(host);
  return host.contains(':') && is_node_name(host.substr(1, host.size() - 2));
}

std::optional<Address> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, colon);
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!port || !is_address_host(host)) return std::nullopt;
  return Address{std::string(host), *port};
}

}  // namespace rankd
