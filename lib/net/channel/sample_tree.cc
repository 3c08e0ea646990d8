#include "lib/net/channel/sample_tree.h"

namespace rankd {
namespace {

constexpr size_t kLargestPassedSample = 4 << 20;

}  // namespace

SampleTree::Round& SampleTree::round_of(uint64_t ticket) {
  const auto [entry, is_new] = rounds_.try_emplace(ticket);
  if (is_new) entry->second.deadline_ns = host_.clock() + kSubtreeStacksLimit;
  return entry->second;
}

void SampleTree::open(uint64_t ticket, const NodeSet& nodes) { round_of(ticket).members = nodes; }

void SampleTree::add_own(uint64_t ticket, const wire::Sample& sample) {
  Round& round = round_of(ticket);
  round.sum.add(sample);
  round.heard.insert(NodeIndex(node_));
  if (round.members) {
    send_if_whole(ticket);
  } else {
    hand_over(ticket);
  }
}

bool SampleTree::handle_packet(const PacketView& packet) {
  const wire::Segment& segment = packet.segment();
  if (segment.sample_received() != 0) {
    rounds_.erase(segment.sample_received());
    return true;
  }
  if (!segment.has_sample() || packet.from().is_launcher()) return false;
  const uint64_t ticket = segment.sample().ticket();
  Round& round = round_of(ticket);
  if (round.is_sent) return true;
  round.sum.add(segment.sample());
  round.heard.insert(NodeIndex(*packet.from().node()));
  wire::Segment receipt;
  receipt.set_sample_received(ticket);
  host_.transmit(PacketView(packet.from(), std::move(receipt), {}));
  send_if_whole(ticket);
  return true;
}

void SampleTree::send_if_whole(uint64_t ticket) {
  Round& round = rounds_.at(ticket);
  if (!round.members) return;
  NodeSet awaited;
  awaited.insert(NodeIndex(node_));
  awaited.insert(NodeIndex(node_ * kFanOut + 1), NodeIndex((node_ + 1) * kFanOut));
  if (!round.heard.includes(awaited & *round.members)) return;
  if (node_ == 0 || !round.members->contains(NodeIndex(tree_parent(node_))) ||
      round.sum.bytes() > kLargestPassedSample) {
    hand_over(ticket);
    return;
  }
  round.is_sent = true;
  round.deadline_ns = std::min(round.deadline_ns, host_.clock() + kReceiptLimit);
  wire::Segment segment;
  (*segment.mutable_sample() = round.sum.to_message()).set_ticket(ticket);
  host_.transmit(PacketView(Endpoint::of_node(tree_parent(node_)), std::move(segment), {}));
}

void SampleTree::hand_over(uint64_t ticket) {
  wire::Sample sample = rounds_.extract(ticket).mapped().sum.to_message();
  sample.set_ticket(ticket);
  host_.tell_controller(std::move(sample));
}

void SampleTree::tick() {
  for (auto next = rounds_.begin(); next != rounds_.end();) {
    const auto& [ticket, round] = *next++;
    if (round.deadline_ns <= host_.clock()) hand_over(ticket);
  }
}

}  // namespace rankd
