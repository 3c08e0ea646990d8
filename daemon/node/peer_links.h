#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lib/rpc/rpc.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// One-way streams to and from other nodes' daemons, which all jobs share. A stream is opened by the
// first packet for its address. A packet that cannot be sent is dropped, and its channel repeats
// it.
class PeerLinks {
 public:
  PeerLinks(Loop& loop, Rpc& rpc, std::function<void(wire::PeerPacket)> on_packet);

  void accept(const std::string& method, const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void send(const std::string& address, const wire::PeerPacket& packet);

 private:
  struct Outgoing {
    std::unique_ptr<RpcStream> stream;
    bool used = true;
  };

  void close_unused();

  Rpc& rpc_;
  std::function<void(wire::PeerPacket)> on_packet_;
  std::map<std::string, Outgoing> outgoing_;
  std::map<RpcStream*, std::unique_ptr<RpcStream>> incoming_;
  std::string last_complaint_;
  Timer sweep_;
};

}  // namespace rankd
