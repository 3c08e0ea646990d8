#include "lib/net/psk/keyed_rpc.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/loop/envelope.h"
#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_name.h"
#include "rankd/wire/proxy.pb.h"

namespace rankd {

// The calls on one connection. Each stream holds a reference, and the connection ends with the
// last.
class CallMultiplexer : public std::enable_shared_from_this<CallMultiplexer> {
 public:
  struct ServerCallbacks {
    std::function<void(const std::string& method, uint32_t call)> on_open;
    std::function<void()> on_close;
  };

  void connect(Loop& loop, const TlsKey& key, Fd socket, TlsConnection::Side side) {
    connection_.emplace(
        loop, key, std::move(socket), side,
        TlsConnection::Callbacks{std::bind_front(&CallMultiplexer::handle_frame, this),
                                 std::bind_front(&CallMultiplexer::close, this)});
  }

  void serve(ServerCallbacks callbacks) { server_ = std::move(callbacks); }

  uint32_t open(const std::string& method) {
    wire::CallFrame frame;
    frame.set_call(++last_call_);
    frame.set_open(method);
    if (connection_) connection_->send_frame(encode_frame(frame));
    return last_call_;
  }

  void listen(uint32_t call, RpcStream::Callbacks callbacks) {
    calls_[call] = std::make_shared<RpcStream::Callbacks>(std::move(callbacks));
  }

  void send(uint32_t call, std::string message) {
    wire::CallFrame rest;
    rest.set_call(call);
    Envelope frame(message);
    frame.as_field(wire::CallFrame::kMessageFieldNumber).after(rest.SerializeAsString());
    std::string head(frame.after(frame_header(frame.size())).head());
    if (connection_) connection_->send_frame(std::move(head), std::move(message));
  }

  void end(uint32_t call, const std::string& why) {
    calls_.erase(call);
    wire::CallFrame frame;
    frame.set_call(call);
    frame.set_end(why);
    if (connection_) connection_->send_frame(encode_frame(frame));
  }

  size_t unsent_bytes() const { return connection_ ? connection_->unsent_bytes() : 0; }

  bool is_shaking_hands() const { return connection_ && !connection_->is_open(); }

  void close(const std::string& why) {
    const auto self = shared_from_this();
    connection_.reset();
    while (!calls_.empty()) close_call(calls_.begin()->first, why);
    if (server_.on_close) server_.on_close();
  }

 private:
  void handle_frame(std::string_view bytes) {
    const auto self = shared_from_this();
    const auto message = cut_at_last(bytes, wire::CallFrame::kMessageFieldNumber);
    wire::CallFrame frame;
    if (!decode_message(frame, message ? message->before : bytes)) return;
    if (frame.has_open() && server_.on_open) server_.on_open(frame.open(), frame.call());
    if (frame.has_end()) close_call(frame.call(), frame.end());
    if (const auto found = calls_.find(frame.call()); message && found != calls_.end()) {
      // The callback may destroy its stream.
      const auto callbacks = found->second;
      callbacks->on_message(message->value);
    }
  }

  void close_call(uint32_t call, const std::string& why) {
    const auto entry = calls_.extract(call);
    if (entry && entry.mapped()->on_close) entry.mapped()->on_close(why);
  }

  std::optional<TlsConnection> connection_;
  ServerCallbacks server_;
  uint32_t last_call_ = 0;
  std::map<uint32_t, std::shared_ptr<RpcStream::Callbacks>> calls_;
};

namespace {

class KeyedStream : public RpcStream {
 public:
  KeyedStream(std::shared_ptr<CallMultiplexer> calls, uint32_t call)
      : calls_(std::move(calls)), call_(call) {}
  ~KeyedStream() override { end("the call was cancelled"); }

  const std::shared_ptr<CallMultiplexer>& calls() const { return calls_; }

  void listen(Callbacks callbacks) override { calls_->listen(call_, std::move(callbacks)); }
  size_t unsent_bytes(uint32_t /*lane*/) const override { return calls_->unsent_bytes(); }
  void finish(const Result<>& status) override {
    end(status ? "the call ended" : status.error().message);
  }

 private:
  void enqueue(std::string message, uint32_t /*lane*/) override {
    calls_->send(call_, std::move(message));
  }
  void end(const std::string& why) {
    if (!std::exchange(has_ended_, true)) calls_->end(call_, why);
  }

  std::shared_ptr<CallMultiplexer> calls_;
  uint32_t call_;
  bool has_ended_ = false;
};

}  // namespace

void KeyedRpc::serve(Fd listener, OnCall on_call) {
  on_call_ = std::move(on_call);
  acceptor_.emplace(loop_, std::move(listener), [this](Fd socket) { accept(std::move(socket)); });
}

void KeyedRpc::accept(Fd socket) {
  const auto calls = std::make_shared<CallMultiplexer>();
  const auto on_open = [this, raw = calls.get(), host = bracketed(peer_host(socket))](
                           const std::string& method, uint32_t call) {
    auto stream = std::make_unique<KeyedStream>(raw->shared_from_this(), call);
    if (method == kHealthMethod) {
      stream->send_bytes("");
    } else {
      on_call_(method, host, std::move(stream));
    }
  };
  calls->serve({on_open, [this, raw = calls.get()] { accepted_.erase(raw->shared_from_this()); }});
  calls->connect(loop_, *key_, std::move(socket), TlsConnection::Side::kServer);
  accepted_.insert(calls);
  strangers_.push_back(calls);
  expel_strangers();
}

// Anyone who can reach the port can leave connections idle. A proxy that is expelled with them,
// because it was slow, connects again.
void KeyedRpc::expel_strangers() {
  constexpr rlim_t kMostStrangers = 1024;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const size_t most = std::min(files.rlim_cur / 4, kMostStrangers);
  if (strangers_.size() <= most) return;
  std::erase_if(strangers_, [](const std::weak_ptr<CallMultiplexer>& stranger) {
    const auto calls = stranger.lock();
    return !calls || !calls->is_shaking_hands();
  });
  for (; strangers_.size() > most; strangers_.pop_front())
    strangers_.front().lock()->close("too many callers have not shown the key");
}

std::unique_ptr<RpcStream> KeyedRpc::call_node(const std::string& address,
                                               const std::string& method) {
  const auto calls = std::make_shared<CallMultiplexer>();
  const Address node = parse_address(address).value_or(Address());
  if (Result<Fd> socket = begin_connecting(node.host, node.port)) {
    calls->connect(loop_, *key_, *std::move(socket), TlsConnection::Side::kClient);
  } else {
    loop_.post([calls, why = socket.error().message] { calls->close(why); });
  }
  return std::make_unique<KeyedStream>(calls, calls->open(method));
}

std::unique_ptr<RpcStream> KeyedRpc::call_beside(const RpcStream& other,
                                                 const std::string& method) {
  const std::shared_ptr<CallMultiplexer>& calls = dynamic_cast<const KeyedStream&>(other).calls();
  return std::make_unique<KeyedStream>(calls, calls->open(method));
}

}  // namespace rankd
