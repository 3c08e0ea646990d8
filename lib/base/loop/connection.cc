#include "lib/base/loop/connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace rankd {

Connection::Connection(Loop& loop, Fd socket, Callbacks callbacks, size_t frame_limit)
    : callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      decoder_(frame_limit),
      watch_(loop, std::move(socket), [this] {
        write_queued();
        read_frames();
      }) {
  // Bulk output then crosses in few, large writes. The kernel lowers this to its own limit.
  const int bytes = 1 << 20;
  setsockopt(watch_.fd().get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
}

void Connection::send_frame(std::string frame) {
  unsent_bytes_ += frame.size();
  queue_.push_back(std::move(frame));
  if (queue_.size() == 1) write_queued();
}

void Connection::send_envelope(Envelope message) {
  message.after(frame_header(message.size()));
  const std::string_view head = message.head();
  const std::string_view content = message.content();
  size_t sent = 0;
  if (queue_.empty()) {
    std::array<iovec, 2> pieces{{{const_cast<char*>(head.data()), head.size()},
                                 {const_cast<char*>(content.data()), content.size()}}};
    const msghdr both{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    sent = std::max<ssize_t>(sendmsg(watch_.fd().get(), &both, MSG_NOSIGNAL), 0);
  }
  if (sent == message.size()) return;
  const size_t of_head = std::min(sent, head.size());
  send_frame(Envelope(content.substr(sent - of_head)).after(head.substr(of_head)).joined());
}

void Connection::write_queued() {
  if (queue_.empty()) return;
  while (!queue_.empty()) {
    const std::string_view rest = std::string_view(queue_.front()).substr(front_sent_);
    const ssize_t count = ::send(watch_.fd().get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    // An error means that the peer is gone, so drop the frame. The reading side reports the close,
    // after delivering what the peer had already sent.
    const size_t sent = count < 0 ? rest.size() : count;
    unsent_bytes_ -= sent;
    front_sent_ += sent;
    if (sent < rest.size()) break;
    queue_.pop_front();
    front_sent_ = 0;
  }
  watch_.wait_for(true, !queue_.empty());
}

void Connection::read_frames() {
  const std::shared_ptr<Callbacks> callbacks = callbacks_;
  const std::span<char> room = decoder_.space();
  const ssize_t count = recv(watch_.fd().get(), room.data(), room.size(), 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count > 0) {
    decoder_.filled(count);
    while (const auto frame = decoder_.next()) {
      if (!*frame) {
        if (callbacks->on_partial && unread_bytes() > 0) callbacks->on_partial();
        return;
      }
      callbacks->on_frame(**frame);
      if (callbacks.use_count() == 1) return;
    }
  }
  queue_.clear();
  watch_.wait_for(false, false);
  callbacks->on_close();
}

Acceptor::Acceptor(Loop& loop, Fd listener, std::function<void(Fd)> on_accept)
    : on_accept_(std::move(on_accept)),
      watch_(loop, std::move(listener), [this] { accept_one(); }),
      retry_(loop, [this] { pause(false); }) {}

void Acceptor::accept_one() {
  Fd socket(accept4(watch_.fd().get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (socket) {
    on_accept_(std::move(socket));
  } else if (errno == EMFILE || errno == ENFILE) {
    // The listener stays readable while we are out of descriptors, so the loop would spin.
    pause(true);
    retry_.start(std::chrono::milliseconds(100));
  }
}

}  // namespace rankd
