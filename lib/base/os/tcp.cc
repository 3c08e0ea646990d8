#include "lib/base/os/tcp.h"

#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <memory>

namespace rankd {
namespace {

constexpr int kTcpSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

}  // namespace

// A socket that listens without having been bound gets a free port of every interface.
Result<Fd> listen_tcp() {
  Fd listener(socket(AF_INET6, kTcpSocketType, 0));
  const int off = 0;
  if (!listener || setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)) != 0)
    listener = Fd(socket(AF_INET, kTcpSocketType, 0));
  if (!listener || listen(listener.get(), SOMAXCONN) != 0)
    return fail_errno("cannot listen on a TCP port");
  return listener;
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
