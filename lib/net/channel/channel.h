// An ordered, flow-controlled message stream between two ends of a job. The path keeps order but
// may lose packets, as happens whenever a rankd restarts. The two ends hold all the state, so the
// daemons between them hold none. A Channel does no I/O.
//
// A sender keeps each message until the peer has received it. While data is outstanding and no
// acknowledgement comes, the sender sends small probes, never the data. A probe that arrives ahead
// of the receiver's position proves a loss, and only then is data sent again.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "rankd/wire/client.pb.h"

namespace rankd {

class Channel {
 public:
  static constexpr size_t kSmallestWindow = 64 << 10;
  // How often tick() wants to be called while the channel is not settled().
  static constexpr int kTickMs = 20;

  // A segment's payload travels beside it, as in a PacketView.
  using Transmit = std::function<void(wire::Segment, std::string_view payload)>;

  // When a short message is acknowledged. Where both ends keep answering each other, waiting for
  // the next tick lets the answer carry the acknowledgement, and halves the number of packets.
  enum class Acknowledge { kAtOnce, kByNextTick };

  // No message is sent while `window` bytes or more are sent and not yet consumed.
  Channel(size_t window, Transmit transmit, Acknowledge acknowledge = Acknowledge::kAtOnce);

  // Queues a message, which must not be empty. Callers that can wait should ask has_room() first.
  void send(std::string message) { send_shared(share(std::move(message))); }
  // A message that goes to several peers is kept only once.
  using SharedMessage = std::shared_ptr<const std::string>;
  static SharedMessage share(std::string message) {
    return std::make_shared<const std::string>(std::move(message));
  }
  void send_shared(SharedMessage message);
  bool has_room() const { return end_ - peer_consumed_ < window_; }
  // Whether the peer has received every message.
  bool delivered() const { return outbox_.empty(); }
  // Whether nothing is outstanding, so that tick() need not be called.
  bool settled() const { return delivered() && has_room() && !owes_acknowledgement_; }
  void tick();

  // Takes a segment from the peer, and returns whether its payload is the next message. Once the
  // caller has disposed of a message, it passes the message's size to consume(), which opens the
  // peer's window again.
  bool receive(const wire::Segment& segment, std::string_view payload);
  void consume(size_t bytes);

 private:
  void handle_acknowledgement(const wire::Segment& segment);
  void send_ready();
  void transmit(wire::Segment segment, std::string_view payload = {});

  size_t window_;
  Transmit transmit_;
  Acknowledge acknowledge_;

  // The messages from peer_received_ to end_. The first sent_count_ are on their way.
  std::deque<SharedMessage> outbox_;
  size_t sent_count_ = 0;
  uint64_t peer_consumed_ = 0;
  uint64_t peer_received_ = 0;
  uint64_t sent_ = 0;
  uint64_t end_ = 0;
  int quiet_ticks_ = 0;
  bool may_rewind_ = true;

  uint64_t received_ = 0;
  uint64_t consumed_ = 0;
  uint64_t announced_consumed_ = 0;
  bool owes_acknowledgement_ = false;
};

}  // namespace rankd
