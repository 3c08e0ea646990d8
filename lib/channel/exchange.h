// One node's part in a job's wire-up: fences, and fetches of one rank's data, over channels to its
// neighbours in the job's tree. PMIx and PMI-1 both use it. It does no I/O.
//
// A fence's data is concatenated on the way up to node 0 and sent whole on the way down, so a node
// sends it at most once to each neighbour.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "lib/channel/channel.h"
#include "lib/channel/parcel.h"
#include "lib/loop/frame.h"
#include "lib/sets/id_set.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

using NodeIndex = Id<struct NodeIndexTag>;
using NodeSet = IdSet<NodeIndex>;

class Exchange {
 public:
  using FenceDone = std::function<void(std::string data)>;
  using FetchDone = std::function<void(int status, std::string data)>;

  struct Callbacks {
    std::function<void(Parcel)> transmit;
    // Another node wants a local rank's data.
    std::function<void(Rank, FetchDone)> on_fetch;
  };

  Exchange(uint32_t node, Callbacks callbacks) : node_(node), callbacks_(std::move(callbacks)) {}

  // `group` names the members, alike on each of `nodes`. A group's fences match up in order.
  void fence(const std::string& group, const NodeSet& nodes, std::string_view data, FenceDone done);
  void fetch(uint32_t node, Rank rank, FetchDone done);

  void receive(const Parcel& parcel);
  // As for a Channel.
  bool settled() const;
  void tick();

 private:
  struct Neighbour {
    Channel channel;
    FrameDecoder decoder{UINT32_MAX};
  };

  struct Fence {
    // The children that have members under them.
    std::set<uint32_t> children;
    size_t missing = 0;
    std::string data;
    FenceDone done;
  };

  Neighbour& neighbour(uint32_t node);
  void send(uint32_t node, std::string_view frame);
  void handle(wire::Exchange message);
  void route(wire::Exchange message, uint32_t to);
  Fence& open_fence(const std::string& key, const NodeSet& nodes);
  void contribute(const std::string& key, const NodeSet& nodes, std::string_view data);
  void release(wire::Exchange message);

  uint32_t node_;
  Callbacks callbacks_;
  std::map<uint32_t, Neighbour> neighbours_;
  std::map<std::string, uint64_t> fence_counts_;
  std::map<std::string, Fence> fences_;
  uint64_t last_serial_ = 0;
  std::map<uint64_t, FetchDone> fetches_;
};

}  // namespace rankd
