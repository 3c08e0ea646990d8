#include "lib/shepherd/ranks/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"
#include "lib/base/os/unix_socket.h"

namespace rankd {
namespace {

// The ports lie below the range that Linux uses for outgoing connections, which could otherwise
// take a port before the rank listens on it.
constexpr uint32_t kFirstPort = 12000;
constexpr uint32_t kPortCount = 20000;

bool is_free(uint32_t port) {
  const auto can_bind = [](int family, const auto& address) {
    const Fd probe(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
           errno != EADDRINUSE;
  };
  return can_bind(AF_INET, sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port)}) &&
         can_bind(AF_INET6, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(port)});
}

}  // namespace

Ports::Ports() : next_(*parse_number<uint32_t>(random_hex(2), 16)) {}

Result<uint32_t> Ports::reserve() {
  for (uint32_t tries = 0; tries < kPortCount; ++tries) {
    const uint32_t port = kFirstPort + next_++ % kPortCount;
    Result<Fd> claim = listen_abstract(fmt::format("rankd/port/{}", port));
    if (!claim || !is_free(port)) continue;
    claims_.push_back(*std::move(claim));
    return port;
  }
  return fail_as(ErrorKind::kSystem, "no TCP port from {} to {} is free", kFirstPort,
                 kFirstPort + kPortCount - 1);
}

}  // namespace rankd
