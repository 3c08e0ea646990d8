// Control over the PMIx server's sockets. OpenPMIx has no hook for them: it never calls the
// `listener` upcall. The dynamic linker prefers a program's own definitions to the C library's, so
// the shepherd defines three functions:
//
//   accept   rejects other users' connections, and returns those that hand_over() has queued
//   recv     puts our own uid and gid in the greeting of a client that accept has let in
//   writev   makes the kernel acknowledge a client's requests at once
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <set>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Makes our writev turn on quick acknowledgements. Call this before the server starts.
void acknowledge_clients_at_once();

// Makes our accept() pass clients through relay_shared_rank().
void let_clients_share_a_rank(bool may_share);

// The number of clients whose connections the server has not closed.
size_t count_open_clients();

// The TCP ports on which this process listens.
std::set<uint16_t> find_listening_ports();

// The socket on which the PMIx server in this process listens.
class ServerSocket {
 public:
  // Finds the server's socket once it listens. `other_ports` are the ports of this process's other
  // listeners.
  static Result<ServerSocket> find(const std::set<uint16_t>& other_ports = {});

  Result<Fd> connect() const;
  // Passes a connection that we have accepted to the server, as if the server had accepted it
  // itself.
  Result<> hand_over(Fd client) const;

 private:
  sockaddr_storage address_{};
};

// Makes a test connection, to check that the server really accepts through our accept(). Nothing
// guarantees that: a release could call accept4, or the library could be linked differently.
Result<> check_guard(const ServerSocket& server);

}  // namespace rankd
