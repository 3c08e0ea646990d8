#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "lib/base/loop/connection.h"
#include "lib/base/loop/loop.h"
#include "lib/shepherd/pmi/pmi_stream.h"

namespace rankd {

// The descriptor on which a rank inherits its socket. Shell scripts keep to those below 10.
inline constexpr int kPmiFd = 10;

// Whether the job's only rank reaches PMI through a TCP port instead of an inherited socket.
bool uses_pmi_port(const JobMap& map);

// Owns the PMI sockets of the local ranks, and runs a session on each. Use it only on the loop's
// thread.
class PmiServer {
 public:
  PmiServer(Loop& loop, WireupEngine& engine);

  // Makes a socket, and returns the rank's end. The socket serves only one program, since
  // MPI_Finalize shuts it down.
  Result<Fd> open(Rank rank);
  // An alternative to open() for a host's only rank: listens on a port, to which each of the rank's
  // programs connects. Returns the variable PMI_PORT=HOST:PORT.
  Result<std::string> open_port(Rank rank);
  // Handles any requests that the rank sent before it ended, such as an abort, and closes its
  // sockets.
  void close(Rank rank);

 private:
  // A rank, and a number that tells its connections apart.
  using ClientKey = std::pair<Rank, uint64_t>;
  struct Client {
    FdWatch watch;
    PmiStream stream;
  };

  void add_client(Rank rank, Fd socket);
  // Returns whether there may be more to read.
  bool read(ClientKey key);

  Loop& loop_;
  WireupEngine& engine_;
  NodeAttributes node_attributes_;
  std::map<ClientKey, Client> clients_;
  uint64_t last_client_ = 0;
  std::optional<Acceptor> acceptor_;
};

}  // namespace rankd
