// The controller's stream to one node. A job's start and its end are each several short messages to
// rankrun's node, and gRPC takes about 0.1 ms for one, so messages that follow each other at once
// go as one batch.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "lib/base/loop/envelope.h"
#include "lib/net/psk/rpc_stream.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

class NodeStream {
 public:
  explicit NodeStream(std::unique_ptr<RpcStream> stream) : stream_(std::move(stream)) {}

  // Takes a serialized ToNode. With `more_follow`, the caller must send another at once.
  void send(std::string message, bool more_follow) {
    const bool fits = batch_.size() + message.size() <= kLongestBatch;
    if (!fits || (batch_.empty() && !more_follow)) {
      send_batch();
      stream_->send_bytes(std::move(message));
      return;
    }
    Envelope(message).as_field(wire::ToNode::kBatchFieldNumber).append_to(batch_);
    if (!more_follow) send_batch();
  }

  void refuse(const Error& why) { stream_->finish(Failure(why)); }

 private:
  static constexpr size_t kLongestBatch = 64 << 10;

  void send_batch() {
    if (!batch_.empty()) stream_->send_bytes(std::exchange(batch_, {}));
  }

  std::unique_ptr<RpcStream> stream_;
  std::string batch_;
};

}  // namespace rankd
