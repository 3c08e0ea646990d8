#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lib/base/ids.h"
#include "lib/channel/parcel.h"
#include "lib/rpc/rpc.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// One-way streams to and from other nodes' daemons, which all jobs share. A stream is opened by the
// first packet for its address. A packet that cannot be sent is dropped, and its channel repeats
// it.
class PeerLinks {
 public:
  using OnPacket = std::function<void(JobId, std::string_view secret, Parcel)>;

  PeerLinks(Loop& loop, Rpc& rpc, OnPacket on_packet);

  void accept(const std::string& method, const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void send(const std::string& address, JobId job, const std::string& secret, const Parcel& parcel);

 private:
  struct Outgoing {
    std::unique_ptr<RpcStream> stream;
    bool used = true;
  };

  void take(std::string_view message);
  void close_unused();

  Rpc& rpc_;
  OnPacket on_packet_;
  std::map<std::string, Outgoing> outgoing_;
  std::map<RpcStream*, std::unique_ptr<RpcStream>> incoming_;
  std::string last_complaint_;
  Timer sweep_;
};

}  // namespace rankd
