#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/loop/envelope.h"
#include "lib/base/loop/frame.h"
#include "lib/base/loop/loop.h"

namespace rankd {

// Frames over a stream socket, on a loop. Sending never blocks and never calls back. Either
// callback may destroy the connection, and none follows `on_close`.
class Connection {
 public:
  struct Callbacks {
    std::function<void(std::string_view frame)> on_frame;
    // Called once when the peer has closed, the socket has failed, or a frame was over the limit.
    std::function<void()> on_close;
    // Optional. It is called when only a part of a frame has arrived.
    std::function<void()> on_partial;
  };

  Connection(Loop& loop, Fd socket, Callbacks callbacks, size_t frame_limit = kMaxFrameBytes);
  Connection(const Connection&) = delete;

  void send(const auto& message) { send_frame(encode_frame(message)); }
  void send_frame(std::string frame);
  // Sends the message as one frame. Its borrowed content is copied only as far as the socket does
  // not take it at once.
  void send_envelope(Envelope message);

  size_t unsent_bytes() const { return unsent_bytes_; }
  // The bytes of a frame that has not arrived whole.
  size_t unread_bytes() const { return decoder_.buffered(); }

 private:
  void write_queued();
  void read_frames();

  // A callback holds a copy, so the count tells whether the connection still exists.
  std::shared_ptr<Callbacks> callbacks_;
  FrameDecoder decoder_;
  std::deque<std::string> queue_;
  size_t front_sent_ = 0;
  size_t unsent_bytes_ = 0;
  FdWatch watch_;
};

// Accepts connections on a listening socket.
class Acceptor {
 public:
  Acceptor(Loop& loop, Fd listener, std::function<void(Fd socket)> on_accept);
  Acceptor(const Acceptor&) = delete;

  // While the acceptor is paused, new callers wait in the kernel's queue.
  void pause(bool paused) { watch_.wait_for(!paused, false); }

 private:
  void accept_one();

  std::function<void(Fd)> on_accept_;
  FdWatch watch_;
  Timer retry_;
};

}  // namespace rankd
