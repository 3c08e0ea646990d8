#include "lib/node/supervise/handshake.h"

#include <sys/socket.h>

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// A unix socket delivers a message of this size in one piece.
constexpr size_t kLongestHandshake = 2048;

// The first byte of an answer. The reason follows it.
constexpr char kReadyPrefix = '+';
constexpr char kRefusalPrefix = '-';
constexpr char kFaultPrefix = '!';

void send_handshake(const Fd& socket, std::string_view text) {
  send(socket.get(), text.data(), std::min(text.size(), kLongestHandshake), MSG_NOSIGNAL);
}

std::optional<std::string> receive_handshake(const Fd& socket) {
  std::string text(kLongestHandshake, '\0');
  ssize_t count = 0;
  do {
    count = recv(socket.get(), text.data(), text.size(), 0);
  } while (count < 0 && errno == EINTR);
  if (count <= 0) return std::nullopt;
  text.resize(count);
  return text;
}

}  // namespace

void send_scratch_path(const Fd& socket, const std::string& path) { send_handshake(socket, path); }

void send_readiness(const Fd& socket, const Readiness& readiness) {
  if (readiness) {
    send_handshake(socket, {&kReadyPrefix, 1});
    return;
  }
  const StartFailure& failure = readiness.error();
  send_handshake(socket, (failure.is_nodes_fault ? kFaultPrefix : kRefusalPrefix) + failure.why);
}

std::optional<std::string> receive_scratch_path(const Fd& socket) {
  return receive_handshake(socket);
}

std::optional<Readiness> receive_readiness(const Fd& socket) {
  const std::optional<std::string> text = receive_handshake(socket);
  if (!text) return std::nullopt;
  if (text->front() == kReadyPrefix) return Readiness();
  std::string why = to_valid_utf8(text->substr(1));
  return text->front() == kFaultPrefix ? blame_node(std::move(why)) : refuse_job(std::move(why));
}

}  // namespace rankd
