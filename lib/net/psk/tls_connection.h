// Frames over TLS 1.3 with a pre-shared key. Each end proves that it has the key, and a key
// exchange keeps recorded traffic secret from anyone who learns the key later.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/loop/frame.h"
#include "lib/base/loop/loop.h"

struct ssl_st;
struct ssl_ctx_st;

namespace rankd {

// The reason for which a connection closes if nothing listens on the port.
inline constexpr std::string_view kConnectionRefused = "connection refused";

// Starts only the parts of OpenSSL that this library needs. It must come before any other use.
void start_openssl();

// The pre-shared key, which must outlive its connections.
class TlsKey {
 public:
  // `secret` is at most 256 unguessable bytes. A client names it to the server by `identity`, which
  // is public.
  static Result<std::unique_ptr<TlsKey>> create(const std::string& secret,
                                                const std::string& identity = "rankd");
  TlsKey(const TlsKey&) = delete;
  ~TlsKey();

  // Has a server also accept the clients that have this other secret.
  void admit(const std::string& identity, const std::string& secret) {
    secrets_.try_emplace(identity, secret);
  }

 private:
  friend class TlsConnection;

  explicit TlsKey(std::string identity) : identity_(std::move(identity)) {}
  static const TlsKey& of(ssl_st* session);
  unsigned copy_secret(std::string_view identity, unsigned char* room, unsigned size) const;

  std::string identity_;
  std::map<std::string, std::string, std::less<>> secrets_;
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

  // `frame` includes its header, and continues in `rest`, which saves the caller from copying a
  // long payload. Frames are queued until the handshake has finished.
  void send_frame(std::string frame, std::string rest = {});
  size_t unsent_bytes() const { return queued_bytes_ + buffered_bytes_; }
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
  size_t queued_bytes_ = 0;
  // The encrypted bytes for which the socket has had no room.
  size_t buffered_bytes_ = 0;
  FdWatch watch_;
  Timer handshake_limit_;
};

}  // namespace rankd
