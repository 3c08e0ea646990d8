// Calls between daemons, as streams of serialized messages on the process's loop. A standing
// cluster makes them with gRPC (lib/net/grpc), and processes that share a key with KeyedRpc.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kControlMethod = "/rankd.wire.Control/Connect";
inline constexpr const char* kAwaitMethod = "/rankd.wire.Control/Await";
inline constexpr const char* kPeerMethod = "/rankd.wire.Peer/Send";
// A member's call to the head that has started it: see lib/launch/tree.
inline constexpr const char* kJoinMethod = "join";
// Every server answers an empty message to this.
inline constexpr const char* kHealthMethod = "/grpc.health.v1.Health/Check";

// Two of the reasons for which a call closes.
inline constexpr std::string_view kNoAnswer = "no answer";
inline constexpr std::string_view kHandshakeFailed = "the TLS handshake failed";

// One call. Destroying it cancels the call, unless it has finished, and is safe in a callback.
class RpcStream {
 public:
  struct Callbacks {
    std::function<void(std::string_view message)> on_message;
    // The call is over, for the reason given.
    std::function<void(const std::string& why)> on_close;
    // Optional, for a server: the caller will send no more, and waits.
    std::function<void()> on_end_of_input;
  };

  RpcStream() = default;
  RpcStream(const RpcStream&) = delete;
  virtual ~RpcStream() = default;

  // Starts reading. Call it before the loop runs again.
  virtual void listen(Callbacks callbacks) = 0;
  void send(const auto& message) { send_bytes(message.SerializeAsString()); }
  // Messages keep their order within a lane. Where users share a call, the lanes take turns.
  void send_bytes(std::string message, uint32_t lane = 0) { enqueue(std::move(message), lane); }
  virtual size_t unsent_bytes(uint32_t lane) const = 0;
  // Ends a server's side of the call with this status, after the messages that it has sent. No
  // callback follows.
  virtual void finish(const Result<>& status) = 0;

 private:
  virtual void enqueue(std::string message, uint32_t lane) = 0;
};

// Makes calls to other nodes.
class Dialer {
 public:
  virtual ~Dialer() = default;

  // Starts a call on a connection of its own, and does not retry it.
  virtual std::unique_ptr<RpcStream> call_node(const std::string& address,
                                               const std::string& method) = 0;
  // Starts another call on the connection of one that this dialer has made.
  virtual std::unique_ptr<RpcStream> call_beside(const RpcStream& other,
                                                 const std::string& method) = 0;
};

}  // namespace rankd
