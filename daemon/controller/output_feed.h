#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lib/net/grpc/rpc.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Serves one call of WatchOutput. The feed is an ordinary client of the controller. It follows the
// job's events, has each node say when there is more output, and reads from a few nodes at a time,
// as fast as the caller takes the output.
class OutputFeed : public std::enable_shared_from_this<OutputFeed> {
 public:
  using OnReply = std::function<void(const wire::Reply&)>;
  struct Callbacks {
    // Makes a request that has one reply.
    std::function<void(const wire::Request&, OnReply)> ask;
    // Ends the call, which may destroy the feed.
    std::function<void(const Result<>&)> finish;
  };

  OutputFeed(Loop& loop, RpcStream& stream, v1::WatchOutputRequest request, Callbacks callbacks);

  // Takes the replies to a watch of the job.
  void handle_events(const wire::Reply& reply);

 private:
  enum class State { kReady, kReading, kAwaited, kOver };
  struct Node {
    State state = State::kAwaited;
    uint64_t offset = 0;
  };

  void begin(const v1::Plan& plan);
  void wake(uint32_t node);
  void pump();
  void ask(uint32_t node, State state);
  void handle_output(uint32_t node, const wire::Reply& reply);
  void end_node(uint32_t node);

  RpcStream& stream_;
  v1::WatchOutputRequest request_;
  Callbacks callbacks_;
  std::vector<Node> nodes_;
  std::deque<uint32_t> ready_;
  // The nodes that are out of contact, and are asked again in a while.
  std::vector<uint32_t> silent_;
  size_t reads_ = 0;
  size_t nodes_over_ = 0;
  bool is_over_ = false;
  // The first node's failure, which ends the call once the others' output has been sent.
  Result<> outcome_;
  Timer pump_timer_;
  Timer retry_timer_;
};

}  // namespace rankd
