#include "lib/launch/starter/interfaces.h"

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <memory>

#include "lib/base/core/text.h"
#include "lib/base/os/tcp.h"

namespace rankd {
namespace {

// The bits of an IP address, as 32 or 128 letters "0" and "1". Empty if `text` is no address.
std::string address_bits(const std::string& text) {
  const bool is_v6 = text.contains(':');
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  if (inet_pton(is_v6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) != 1) return {};
  std::string bits;
  for (const unsigned char byte : std::span(bytes).first(is_v6 ? bytes.size() : sizeof(in_addr)))
    bits += std::bitset<8>(byte).to_string();
  return bits;
}

// `item` is an interface's name, an address, or a network such as "10.1.0.0/16".
Result<bool> is_named_by(std::string_view item, const InterfaceAddress& own) {
  const size_t slash = item.find('/');
  if (slash == std::string_view::npos) return item == own.interface || item == own.address;
  std::string base(item.substr(0, slash));
  // Open MPI also takes "10.1/16".
  while (!base.contains(':') && std::ranges::count(base, '.') < 3) base += ".0";
  const std::string network = address_bits(base);
  const size_t length = parse_number<size_t>(item.substr(slash + 1)).value_or(SIZE_MAX);
  if (network.empty() || length > network.size())
    return fail("\"{:.80}\" is not a network such as 10.1.0.0/16", item);
  const std::string bits = address_bits(own.address);
  return bits.size() == network.size() && bits.starts_with(network.substr(0, length));
}

}  // namespace

std::string portable_address(const sockaddr* address) {
  if (address == nullptr) return {};
  const bool is_v6 = address->sa_family == AF_INET6;
  if (!is_v6 && address->sa_family != AF_INET) return {};
  if (is_v6 && IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr))
    return {};
  return numeric_host(address);
}

Result<std::vector<InterfaceAddress>> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return fail_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> all;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    std::string address = portable_address(entry->ifa_addr);
    if ((entry->ifa_flags & IFF_UP) == 0 || address.empty()) continue;
    all.push_back({entry->ifa_name, std::move(address), (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return all;
}

Result<std::vector<std::string>> choose_addresses(std::span<const InterfaceAddress> all,
                                                  std::string_view choice) {
  const bool excludes = choice.empty() || choice.starts_with('^');
  const std::vector<std::string_view> items = split(choice.substr(choice.starts_with('^')), ',');
  std::vector<std::string> chosen;
  std::vector<std::string> described;
  for (const InterfaceAddress& own : all) {
    bool is_named = false;
    for (const std::string_view item : items) is_named |= RANKD_TRY(is_named_by(trim(item), own));
    if (excludes ? !is_named && !own.is_loopback : is_named) chosen.push_back(own.address);
    described.push_back(fmt::format("{} ({})", own.interface, own.address));
  }
  if (chosen.empty() && choice.empty()) chosen.emplace_back("127.0.0.1");
  if (!chosen.empty()) return chosen;
  return fail("\"{:.80}\" leaves none of this host's interfaces, which are {}", choice,
              fmt::join(described, ", "));
}

}  // namespace rankd
