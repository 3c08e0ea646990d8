// TCP sockets between hosts, by numeric addresses. Every descriptor is non-blocking.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Listens on a free port of every interface, for IPv4 and IPv6.
Result<Fd> listen_tcp();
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
