#include "lib/base/os/tcp.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <memory>
#include <random>

namespace rankd {
namespace {

constexpr int kTcpSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

void allow_reuse(const Fd& socket) {
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
}

// Binds `port` of every interface, or any free port if it is 0. With `reuse`, sockets that do not
// listen are no obstacle, such as the closed connections of an earlier run. On a failure the result
// is empty, and errno is set.
Fd bind_everywhere(uint16_t port, bool reuse) {
  Fd bound(socket(AF_INET6, kTcpSocketType, 0));
  const int off = 0;
  const bool has_ipv6 =
      bound && setsockopt(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)) == 0;
  if (!has_ipv6) bound = Fd(socket(AF_INET, kTcpSocketType, 0));
  if (!bound) return {};
  if (reuse) allow_reuse(bound);
  const auto bind_to = [&](const auto& address) {
    return bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  };
  const bool is_bound =
      has_ipv6 ? bind_to(sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(port)})
               : bind_to(sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port)});
  return is_bound ? std::move(bound) : Fd();
}

Failure no_free_port(const PortRange& ports) {
  if (ports.allows_any()) return fail_errno("cannot listen on a TCP port");
  if (errno != EADDRINUSE) return fail_errno("cannot listen on port {}", ports.to_string());
  return fail_as(ErrorKind::kUnavailable, "no TCP port is free in the range {}; widen the range",
                 ports.to_string());
}

}  // namespace

Result<PortRange> PortRange::parse(std::string_view text) {
  std::string list(text);
  std::ranges::replace(list, ':', '-');
  std::erase(list, ' ');
  PortRange range;
  if (list.empty() || list == "0-0" || list == "0" || text == "-1") return range;
  range.ports_ = IdSet<Port>::parse(list).value_or(IdSet<Port>());
  if (range.ports_.empty() || range.ports_.front().value == 0 ||
      range.ports_.back().value > UINT16_MAX) {
    return fail("\"{:.80}\" is not a range of ports from 1 to 65535, such as 50000-50100", text);
  }
  return range;
}

std::vector<uint16_t> PortRange::in_trial_order() const {
  if (allows_any()) return {0};
  std::vector<uint16_t> order;
  for (const Port port : ports_) order.push_back(static_cast<uint16_t>(port.value));
  const auto first = static_cast<ptrdiff_t>(std::random_device()() % order.size());
  std::ranges::rotate(order, order.begin() + first);
  return order;
}

Result<Fd> listen_tcp(const PortRange& ports) {
  for (const uint16_t port : ports.in_trial_order()) {
    Fd listener = bind_everywhere(port, port != 0);
    if (listener && listen(listener.get(), SOMAXCONN) == 0) return listener;
  }
  return no_free_port(ports);
}

Result<Fd> reserve_port(const PortRange& ports) {
  // Only a bind without reuse notices another reservation.
  for (const bool reuse : {false, true}) {
    for (const uint16_t port : ports.in_trial_order()) {
      Fd reservation = bind_everywhere(port, reuse);
      if (!reservation) continue;
      allow_reuse(reservation);
      return reservation;
    }
  }
  return no_free_port(ports);
}

uint16_t local_port(const Fd& socket) {
  // The port is at the same place in an address of either family.
  sockaddr_in6 address{};
  socklen_t size = sizeof(address);
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Result<Fd> begin_connecting(std::string address, uint16_t port) {
  std::erase_if(address, [](char letter) { return letter == '[' || letter == ']'; });
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    return fail("\"{}\" is not an IP address", address);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> target(found, freeaddrinfo);
  Fd stream(socket(target->ai_family, kTcpSocketType, 0));
  if (!stream ||
      (connect(stream.get(), target->ai_addr, target->ai_addrlen) != 0 && errno != EINPROGRESS)) {
    return fail_errno("cannot connect");
  }
  return stream;
}

std::string numeric_host(const sockaddr* address) {
  constexpr std::string_view kMapped = "::ffff:";
  std::array<char, NI_MAXHOST> room{};
  getnameinfo(address, address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in),
              room.data(), room.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string text = room.data();
  return text.starts_with(kMapped) && text.contains('.') ? text.substr(kMapped.size()) : text;
}

std::string peer_host(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  return getpeername(socket.get(), address, &size) == 0 ? numeric_host(address) : "";
}

std::string bracketed(const std::string& address) {
  return address.contains(':') ? "[" + address + "]" : address;
}

}  // namespace rankd
