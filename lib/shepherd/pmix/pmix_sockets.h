// OpenPMIx has no hook for its sockets: it never calls the `listener` upcall. The dynamic linker
// prefers a program's own definitions to the C library's, so the shepherd defines two calls:
//
//   accept   keeps other users' connections from the server, and slips it those handed over
//   writev   has the kernel acknowledge a client's requests at once
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <set>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Switches on what our writev adds. Call it before the server starts.
void acknowledge_clients_at_once();

// The number of clients whose connections the server has not closed.
size_t count_open_clients();

// The TCP ports on which this process listens.
std::set<uint16_t> find_listening_ports();

// The socket on which the PMIx server in this process listens.
class ServerSocket {
 public:
  // Call it once the server listens. `other_ports` are those of our own listeners.
  static Result<ServerSocket> find(const std::set<uint16_t>& other_ports = {});

  Result<Fd> connect() const;
  // Has the server take a connection that we have accepted, as if it had accepted it itself.
  Result<> hand_over(Fd client) const;

 private:
  sockaddr_storage address_{};
};

// Finds out whether the server really takes its connections through our accept, by making one.
// Nothing promises that: a release could call accept4, or the library could be linked otherwise.
Result<> check_guard(const ServerSocket& server);

}  // namespace rankd
