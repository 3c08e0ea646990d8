// OpenPMIx has no hook for its sockets: it never calls the `listener` upcall. The dynamic linker
// prefers a program's own definitions to the C library's, so the shepherd defines two calls:
//
//   accept   keeps other users' connections from the server
//   writev   has the kernel acknowledge a client's requests at once
#pragma once

#include "lib/base/result.h"
#include "lib/os/fd.h"

namespace rankd {

// Switches on what our writev adds. Call it before the server starts.
void acknowledge_clients_at_once();

// Connects to the PMIx server in this process.
Result<Fd> connect_to_own_server();

// Finds out whether the server really takes its connections through our accept, by making one.
// Nothing promises that: a release could call accept4, or the library could be linked otherwise.
class GuardCheck {
 public:
  // Call it once the server listens. It does not wait for the server.
  static Result<GuardCheck> begin();
  // Fails unless our accept has seen the connection.
  Result<> finish() &&;

 private:
  explicit GuardCheck(Fd connection) : connection_(std::move(connection)) {}

  Fd connection_;
};

}  // namespace rankd
