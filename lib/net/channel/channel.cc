#include "lib/net/channel/channel.h"

#include <algorithm>
#include <bit>

namespace rankd {
namespace {

// Probes come after 1, 2, 4... ticks of quiet, and then this far apart.
constexpr int kLongestProbeGap = 32;
// A peer that acknowledges by its next tick is not probed before this one.
constexpr int kFirstPatientProbe = 4;
// Room is announced in steps of this much.
constexpr size_t kRoomStep = Channel::kSmallestWindow / 4;

}  // namespace

Channel::Channel(size_t window, Transmit transmit, Acknowledge acknowledge)
    : window_(std::max(window, kSmallestWindow)),
      transmit_(std::move(transmit)),
      acknowledge_(acknowledge) {}

void Channel::send_shared(SharedMessage message) {
  end_ += message->size();
  outbox_.push_back(std::move(message));
  send_ready();
}

void Channel::send_ready() {
  while (sent_count_ < outbox_.size() && sent_ - peer_consumed_ < window_) {
    wire::Segment segment;
    segment.set_position(sent_);
    const std::string& message = *outbox_[sent_count_++];
    sent_ += message.size();
    transmit(std::move(segment), message);
  }
}

void Channel::tick() {
  if (owes_acknowledgement_) transmit({});
  if (settled()) return;
  ++quiet_ticks_;
  if (acknowledge_ == Acknowledge::kByNextTick && quiet_ticks_ < kFirstPatientProbe) return;
  const bool due = quiet_ticks_ < kLongestProbeGap ? std::has_single_bit(unsigned(quiet_ticks_))
                                                   : quiet_ticks_ % kLongestProbeGap == 0;
  if (!due) return;
  may_rewind_ = true;
  wire::Segment probe;
  probe.set_probe(true);
  probe.set_position(sent_);
  transmit(std::move(probe));
}

bool Channel::receive(const wire::Segment& segment, std::string_view payload) {
  handle_acknowledgement(segment);
  if (payload.empty() && !segment.probe()) return false;
  wire::Segment answer;
  answer.set_rewind(segment.position() > received_);
  const bool is_next = !payload.empty() && segment.position() == received_;
  if (is_next) received_ += payload.size();
  // Consuming a long message will acknowledge it. If that takes a while, a probe asks.
  if (is_next && acknowledge_ == Acknowledge::kByNextTick) {
    owes_acknowledgement_ = true;
  } else if (!is_next || payload.size() < kRoomStep) {
    transmit(std::move(answer));
  }
  return is_next;
}

void Channel::handle_acknowledgement(const wire::Segment& segment) {
  while (!outbox_.empty() && peer_received_ + outbox_.front()->size() <= segment.received()) {
    peer_received_ += outbox_.front()->size();
    outbox_.pop_front();
    if (sent_count_ > 0) --sent_count_;
    quiet_ticks_ = 0;
  }
  sent_ = std::max(sent_, peer_received_);
  if (const uint64_t consumed = std::min(segment.consumed(), peer_received_);
      consumed > peer_consumed_) {
    peer_consumed_ = consumed;
    quiet_ticks_ = 0;
  }
  // Everything behind a lost segment asks for a rewind, and one is enough until the next probe.
  if (segment.rewind() && std::exchange(may_rewind_, false)) {
    sent_count_ = 0;
    sent_ = peer_received_;
  }
  send_ready();
}

void Channel::consume(size_t bytes) {
  consumed_ += bytes;
  if (consumed_ - announced_consumed_ >= kRoomStep) transmit({});
}

void Channel::transmit(wire::Segment segment, std::string_view payload) {
  owes_acknowledgement_ = false;
  segment.set_received(received_);
  segment.set_consumed(announced_consumed_ = consumed_);
  transmit_(std::move(segment), payload);
}

}  // namespace rankd
