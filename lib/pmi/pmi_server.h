#pragma once

#include <map>

#include "lib/loop/loop.h"
#include "lib/pmi/pmi_stream.h"

namespace rankd {

// The descriptor on which a rank inherits its socket. Shell scripts keep to those below 10.
inline constexpr int kPmiFd = 10;

// Owns a socket to each local rank, and runs a PMI session on it.
class PmiServer {
 public:
  PmiServer(Loop& loop, WireupEngine& engine);

  // Returns the rank's end of the socket.
  Result<Fd> open(Rank rank);
  // Takes the rank's last words, such as an abort, and closes its socket.
  void close(Rank rank);

 private:
  struct Client {
    FdWatch watch;
    PmiStream stream;
  };

  // Returns whether there may be more to read.
  bool read(Rank rank);

  Loop& loop_;
  WireupEngine& engine_;
  NodeAttributes node_attributes_;
  std::map<Rank, Client> clients_;
};

}  // namespace rankd
