// One node's part in merging sampled stacks up the job's tree. This class does no I/O.
//
// A node waits for its own sample and for its children's, and sends the sum to its parent. The root
// sends its sum to the controller. So does any node whose parent takes no part, is silent, or would
// get the sum too late, which keeps a silent node from hiding others. A sum is sent to the parent
// only once, because repeated attempts on a blocked link would get the job stopped.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "lib/model/job/sample.h"
#include "lib/net/channel/packet_view.h"

namespace rankd {

class SampleTree {
 public:
  struct Host {
    std::function<int64_t()> clock;
    std::function<void(const PacketView&)> transmit;
    std::function<void(wire::Sample)> tell_controller;
  };

  // How long a parent has to say that a sample has arrived.
  static constexpr int64_t kReceiptLimit = kSecond;

  SampleTree(uint32_t node, Host host) : node_(node), host_(std::move(host)) {}

  // `nodes` are all the nodes that were ordered to take this sample.
  void open(uint64_t ticket, const NodeSet& nodes);
  void add_own(uint64_t ticket, const wire::Sample& sample);
  // Returns false for a packet that is not about a sample.
  bool handle_packet(const PacketView& packet);
  // Call it several times a second until is_idle().
  void tick();
  bool is_idle() const { return rounds_.empty(); }

 private:
  struct Round {
    // Unset while only a child's sample has come, ahead of the order.
    std::optional<NodeSet> members;
    // The nodes, among this node and its children, whose samples are in the sum.
    NodeSet heard;
    SampleSum sum;
    bool is_sent = false;
    int64_t deadline_ns = 0;
  };

  Round& round_of(uint64_t ticket);
  void send_if_whole(uint64_t ticket);
  void hand_over(uint64_t ticket);

  uint32_t node_;
  Host host_;
  std::map<uint64_t, Round> rounds_;
};

}  // namespace rankd
