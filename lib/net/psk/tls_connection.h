// Frames over TLS 1.3 with a pre-shared key. Each end proves that it has the key, and a key
// exchange keeps recorded traffic secret from anyone who learns the key later.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/loop/frame.h"
#include "lib/base/loop/loop.h"

struct ssl_st;
struct ssl_ctx_st;

namespace rankd {

// The pre-shared key, which must outlive its connections.
class TlsKey {
 public:
  // `secret` is unguessable text of at most 256 bytes.
  static Result<std::unique_ptr<TlsKey>> create(std::string secret);
  TlsKey(const TlsKey&) = delete;
  ~TlsKey();

 private:
  friend class TlsConnection;

  explicit TlsKey(std::string secret) : secret_(std::move(secret)) {}
  static unsigned copy_secret(ssl_st* session, unsigned char* room, unsigned size);

  std::string secret_;
  ssl_ctx_st* context_ = nullptr;
};

// Sending never blocks and never calls back. Either callback may destroy the connection, and none
// follows `on_close`. SIGPIPE must be ignored.
class TlsConnection {
 public:
  enum class Side { kClient, kServer };

  struct Callbacks {
    std::function<void(std::string_view frame)> on_frame;
    std::function<void(const std::string& why)> on_close;
  };

  // A client's socket may still be connecting.
  TlsConnection(Loop& loop, const TlsKey& key, Fd socket, Side side, Callbacks callbacks);
  TlsConnection(const TlsConnection&) = delete;
  ~TlsConnection();

  // `frame` includes its header. Frames are queued until the handshake has finished.
  void send_frame(std::string frame);
  size_t unsent_bytes() const { return unsent_bytes_; }
  // Whether the other end has proved that it has the key.
  bool is_open() const { return is_open_; }

 private:
  void handle_event();
  bool shake_hands();
  void write_queued();
  void read_frames();
  // Nothing if the call of OpenSSL that returned `result` only has to wait.
  std::optional<std::string> failure_of(int result) const;
  void close(const std::string& why);

  // A callback holds a copy, so the count tells whether the connection still exists.
  std::shared_ptr<Callbacks> callbacks_;
  ssl_st* session_;
  bool is_open_ = false;
  FrameDecoder decoder_;
  std::deque<std::string> queue_;
  size_t unsent_bytes_ = 0;
  FdWatch watch_;
  Timer handshake_limit_;
};

}  // namespace rankd
