#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lib/base/core/ids.h"
#include "lib/base/loop/loop.h"
#include "lib/net/channel/packet_view.h"
#include "lib/net/psk/rpc_stream.h"
#include "lib/node/routing/peer_link.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// One-way streams to and from other nodes' daemons, which all jobs share. A stream is opened by the
// first packet for its address. A packet that cannot be sent is dropped, and its channel repeats
// it. A job that keeps sending to a node that cannot be reached is reported.
class PeerLinks {
 public:
  struct Callbacks {
    std::function<void(JobId, std::string_view secret, PacketView)> on_packet;
    // Called once a job has been unable to reach a node for 3 s, and then every 5 s.
    std::function<void(wire::Unreachable)> on_unreachable;
    // Optional. It is called when a link fails for a new cause, and with an empty cause when the
    // link works again.
    std::function<void(const std::string& address, const std::string& cause)> on_change;
  };

  PeerLinks(Loop& loop, Dialer& dialer, Callbacks callbacks);

  void accept(std::unique_ptr<RpcStream> stream);
  void send(const std::string& address, JobId job, uid_t owner, const std::string& secret,
            const PacketView& packet);

 private:
  // A job that has lately sent packets to an address.
  struct Sender {
    int quiet_ticks = 0;
    // For how long this job has been failing. It may be less than the link's time, which may have
    // been failing before the job began.
    int failing_ticks = 0;
  };

  struct Outgoing {
    Outgoing(Dialer& dialer, const std::string& address) : link(dialer, address) {}

    PeerLink link;
    // The senders, by job and destination. A node may have both rankrun and a shepherd, of which
    // one may be gone.
    std::map<std::pair<JobId, Endpoint>, Sender> senders;
    bool used = true;
    // The cause that `on_change` was last given.
    std::string complaint;
  };

  void handle_message(std::string_view message);
  void tick();
  void report(const std::string& address, Outgoing& outgoing);
  void close_unused();

  Dialer& dialer_;
  Callbacks callbacks_;
  std::map<std::string, Outgoing> outgoing_;
  std::map<RpcStream*, std::unique_ptr<RpcStream>> incoming_;
  Timer ticker_;
  Timer sweep_;
};

// The address at which to call `peer`. The controller sees a node on its own machine at a loopback
// address, which is no use elsewhere, so the controller's host takes that address's place.
std::string reachable_address(const std::string& peer, const std::string& controller);

}  // namespace rankd
