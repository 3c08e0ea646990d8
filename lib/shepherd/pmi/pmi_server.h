#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/base/loop/loop.h"
#include "lib/shepherd/pmi/pmi_stream.h"
#include "lib/shepherd/wireup/wrappers.h"

namespace rankd {

// The descriptor on which a rank inherits its socket. Shell scripts keep to those below 10.
inline constexpr int kPmiFd = 10;

// Owns the PMI sockets of the local ranks, and runs a session on each. Use it only on the loop's
// thread.
class PmiServer {
 public:
  PmiServer(Loop& loop, WireupEngine& engine);

  // Whether a rank with these wrappers must reach PMI through a TCP port, and not through an
  // inherited socket. A client that is given both tries only the socket.
  Result<bool> needs_port(const Wrappers& wrappers);
  // Makes a socket, and returns the rank's end. The socket serves only one program, since
  // MPI_Finalize shuts it down.
  Result<Fd> open(Rank rank);
  // An alternative to open(). Each of the rank's programs connects to a loopback port that the
  // local ranks share, and from which other users are turned away. Returns PMI_PORT=HOST:PORT.
  Result<std::string> open_port(Rank rank);
  // Handles any requests that the rank sent before it ended, such as an abort, and closes its
  // sockets.
  void close(Rank rank);

 private:
  using ClientId = uint64_t;
  struct Client {
    FdWatch watch;
    PmiStream stream;
  };

  void handle_connection(Fd socket);
  bool is_taken(Rank rank);
  std::vector<ClientId> clients_of(Rank rank) const;
  void add_client(std::optional<Rank> rank, Fd socket);
  void remove_client(ClientId id);
  // Returns whether there may be more to read.
  bool read(ClientId id);

  Loop& loop_;
  WireupEngine& engine_;
  NodeAttributes node_attributes_;
  // What RANKD_PMI_PORT says, which --pmi-port sets.
  std::string port_setting_;
  // Whether the host lets every MPI library reach a port. It is looked up when first needed.
  std::optional<bool> can_reach_port_;
  // The ranks that have been opened, and not closed.
  std::set<Rank> open_ranks_;
  std::map<ClientId, Client> clients_;
  // The clients whose rank is known.
  std::set<std::pair<Rank, ClientId>> clients_of_ranks_;
  ClientId last_client_ = 0;
  uint16_t port_ = 0;
  std::optional<Acceptor> acceptor_;
};

}  // namespace rankd
