// TCP sockets between hosts, by numeric addresses. Every descriptor is non-blocking.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/base/sets/id_set.h"

namespace rankd {

// The ports that a firewall leaves open. The default allows any port.
class PortRange {
 public:
  // Takes "LOW-HIGH", Hydra's "LOW:HIGH", one port, or several of those with commas between them.
  // "", "0:0" and "-1" are how launchers say "any port".
  static Result<PortRange> parse(std::string_view text);

  bool allows_any() const { return ports_.empty(); }
  std::string to_string() const { return ports_.to_string(); }
  // Every port, beginning at a random one, so that processes which start together seldom collide.
  std::vector<uint16_t> in_trial_order() const;

 private:
  struct Port {
    uint32_t value = 0;
  };

  IdSet<Port> ports_;
};

// Listens on a free port of every interface, for IPv4 and IPv6.
Result<Fd> listen_tcp(const PortRange& ports = {});
// Binds a free port without listening, for a child that will listen there with SO_REUSEADDR. While
// the socket is open, other reservations avoid that port.
Result<Fd> reserve_port(const PortRange& ports);
// 0 if the socket is empty.
uint16_t local_port(const Fd& socket);

// The socket becomes writable once it has connected or failed. An IPv6 address may have brackets.
Result<Fd> begin_connecting(std::string address, uint16_t port);

// An IPv4 address that is mapped into IPv6 is given as IPv4.
std::string numeric_host(const sockaddr* address);
// The peer's numeric address, or an empty string if the peer has disconnected.
std::string peer_host(const Fd& socket);
// Puts brackets around an IPv6 address, so that ":PORT" can follow.
std::string bracketed(const std::string& address);

}  // namespace rankd
