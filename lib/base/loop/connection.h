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

// Sends and receives frames (see frame.h) over a stream socket. It owns the socket and the queue of
// unsent frames, and must be used only on the loop's thread. Sending never blocks and never runs a
// callback. Any callback may destroy the connection, and no callback runs after `on_close`.
class Connection {
 public:
  struct Callbacks {
    std::function<void(std::string_view frame)> on_frame;
    // Called once when the peer has closed, the socket has failed, or a frame was over the limit.
    std::function<void()> on_close;
    // Optional. Called when only a part of a frame has arrived.
    std::function<void()> on_partial;
  };

  Connection(Loop& loop, Fd socket, Callbacks callbacks, size_t frame_limit = kMaxFrameBytes);
  Connection(const Connection&) = delete;

  void send(const auto& message) { send_frame(encode_frame(message)); }
  void send_frame(std::string frame);
  // Sends the message as one frame. Of its borrowed content, only the part that the socket does not
  // accept at once is copied.
  void send_envelope(Envelope message);

  size_t unsent_bytes() const { return unsent_bytes_; }
  // How many bytes of an incomplete frame have been received so far.
  size_t unread_bytes() const { return decoder_.buffered(); }

 private:
  void write_queued();
  void read_frames();

  // The code that runs a callback holds a second reference, so it can tell from the reference count
  // whether the callback has destroyed the connection.
  std::shared_ptr<Callbacks> callbacks_;
  FrameDecoder decoder_;
  std::deque<std::string> queue_;
  size_t front_sent_ = 0;
  size_t unsent_bytes_ = 0;
  FdWatch watch_;
};

// Owns a listening socket, and calls `on_accept` on the loop's thread with each new connection.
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
