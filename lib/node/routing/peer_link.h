#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "lib/net/psk/rpc_stream.h"

namespace rankd {

// The one-way stream to one other node, and whether it works. Nothing comes back on the stream, so
// while packets are being sent, the peer's health service is asked now and then over the same
// connection. If a question stays unanswered, new connections are tried beside the old one, which
// may only be slow. The first connection that gets an answer carries the packets from then on.
//
// Time is counted in ticks, so that this daemon's own pauses count against no peer.
class PeerLink {
 public:
  static constexpr std::chrono::milliseconds kTick{500};

  PeerLink(Dialer& dialer, std::string address) : dialer_(dialer), address_(std::move(address)) {}
  PeerLink(const PeerLink&) = delete;

  // Connects if need be. Returns whether the user's part of the queue has room for a packet.
  bool prepare(uid_t user);
  void send(uid_t user, std::string packet);
  // Call it every kTick for as long as packets are being sent.
  void tick();

  // For how long every attempt has failed or stayed unanswered, and how the last one failed.
  int failing_ticks() const { return failing_ticks_; }
  const std::string& cause() const { return cause_; }

 private:
  struct Attempt {
    std::unique_ptr<RpcStream> packets;
    // Null unless an answer is awaited.
    std::unique_ptr<RpcStream> question;
    // The ticks since the attempt was begun or last answered.
    int ticks = 0;
    bool has_worked = false;
  };

  std::unique_ptr<Attempt> connect();
  void ask(Attempt& attempt);
  void handle_answer(Attempt& attempt);
  void handle_failure(Attempt& attempt, const std::string& why);

  Dialer& dialer_;
  std::string address_;
  // Packets go to `current_`. `fresh_` is a new connection, tried while `current_` does not answer.
  std::unique_ptr<Attempt> current_;
  std::unique_ptr<Attempt> fresh_;
  bool in_doubt_ = false;
  int failing_ticks_ = 0;
  std::string cause_;
};

}  // namespace rankd
