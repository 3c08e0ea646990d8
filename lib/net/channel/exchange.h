// One node's part in a job's wire-up: fences, and fetches of one rank's data, over channels to the
// node's neighbours in the job's tree. PMIx and PMI both use this class, which does no I/O.
//
// A fence's data is concatenated on the way up to the root and sent whole on the way down, so a
// node sends the data at most once to each neighbour.
//
// The data that a lost node was passing on is lost with it. So when a loss changes the tree, every
// node sends its open fetches and its part of each open fence again. Each node also resends its
// part of the last fence that it finished in each group, since other members may still be waiting
// in that fence.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/base/loop/frame.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/job/tree.h"
#include "lib/net/channel/channel.h"
#include "lib/net/channel/packet_view.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// A fetch's status is 0, or the error of the PMIx server that has the data. rankd itself gives the
// four below: for a rank that does not exist, a rank that is gone, an answer too large to carry,
// and a key that came too late. Their numbers are those of the matching PMIx errors.
inline constexpr int kFetchNotFound = -46;
inline constexpr int kFetchUnreachable = -25;
inline constexpr int kFetchTooLarge = -29;
inline constexpr int kFetchTimedOut = -24;

class Exchange {
 public:
  // Called with every member's data, or nothing if a member's node is lost.
  using FenceDone = std::function<void(std::optional<std::string> data)>;
  using FetchDone = std::function<void(int status, std::string data)>;

  struct Callbacks {
    std::function<void(PacketView)> transmit;
    // Called when another node wants a local rank's data.
    std::function<void(Rank, const wire::AwaitedKey&, FetchDone)> on_fetch;
  };

  Exchange(uint32_t node, uint32_t node_count, Callbacks callbacks)
      : node_(node), node_count_(node_count), callbacks_(std::move(callbacks)) {}

  // `group` names the fence's members, and must be the same on each of `nodes`. The nodes' fences
  // of one group are matched in order.
  void fence(const std::string& group, const NodeSet& nodes, std::string_view data, FenceDone done);
  void fetch(uint32_t node, Rank rank, FetchDone done, wire::AwaitedKey awaited = {});

  void receive(const PacketView& packet);
  // `lost` is every node lost so far. An older announcement, which names fewer nodes, is ignored.
  void lose_nodes(const NodeSet& lost);
  // Call tick() every Channel::kTickMs until settled() is true.
  bool settled() const;
  void tick();

 private:
  struct Neighbour {
    Channel channel;
    FrameDecoder decoder{UINT32_MAX};
  };

  // A fence as it passes through this node, which need not be a member.
  struct Fence {
    // The children that have members under them.
    std::set<uint32_t> children;
    size_t missing = 0;
    std::string data;
    // Set if local ranks wait for this fence.
    std::optional<std::string> group;
  };
  // This node's part in the fences of one group. The node enters each fence once the one before has
  // finished.
  struct Group {
    struct Part {
      std::string data;
      FenceDone done;
    };
    NodeSet nodes;
    std::deque<Part> open;
    uint64_t finished = 0;
    std::string last_data;
  };
  struct Fetch {
    uint32_t node = 0;
    Rank rank;
    FetchDone done;
    wire::AwaitedKey awaited;
  };

  Neighbour& neighbour(uint32_t node);
  std::string frame_of(wire::Exchange& message) const;
  void send(const std::vector<uint32_t>& nodes, std::string_view frame);
  Result<> handle_message(uint32_t sender, wire::Exchange message);
  void handle_fetch(wire::Exchange message);
  void route(wire::Exchange message, uint32_t to);
  void send_question(uint64_t serial);
  void enter(const std::string& name, const Group& group);
  Fence& open_fence(const std::string& key, const NodeSet& nodes);
  void contribute(const std::string& key, const NodeSet& nodes, std::string_view data);
  void release(wire::Exchange message);
  void start_over();
  void fail_what_needs_lost_nodes();

  uint32_t node_;
  uint32_t node_count_;
  Callbacks callbacks_;
  NodeSet lost_;
  std::map<uint32_t, Neighbour> neighbours_;
  std::map<std::string, Group> groups_;
  std::map<std::string, Fence> fences_;
  uint64_t last_serial_ = 0;
  std::map<uint64_t, Fetch> fetches_;
};

}  // namespace rankd
