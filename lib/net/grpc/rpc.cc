#include "lib/net/grpc/rpc.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/loop/frame.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/clock.h"
#include "lib/net/grpc/completion_queues.h"
#include "lib/net/grpc/connection_failure.h"
#include "lib/net/grpc/health_service.h"
#include "lib/net/grpc/library_tuning.h"
#include "lib/net/grpc/revoked_peers.h"
#include "lib/net/grpc/server_credentials.h"

namespace rankd {
namespace {

constexpr int kKeepAliveMs = 10'000;
// Waiting calls are cheap, and 10,000 nodes come back at once when the controller does.
constexpr int kWaitingCalls = 32;

// What a node gets for a handshake with another node, or to answer its ping. Ranks that spin can
// starve their node's daemon just as all of its children in a job's tree connect. If they gave up
// sooner and began again, it would never finish a handshake.
constexpr int kPeerAnswerMs = 120'000;

constexpr auto kControlArguments = std::to_array<std::pair<const char*, int>>({
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, 8 << 10},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20},
});

grpc::StatusCode code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
      return grpc::INVALID_ARGUMENT;
    case ErrorKind::kNotFound:
      return grpc::NOT_FOUND;
    case ErrorKind::kExpired:
      return grpc::OUT_OF_RANGE;
    case ErrorKind::kBusy:
    case ErrorKind::kOverLimit:
      return grpc::RESOURCE_EXHAUSTED;
    case ErrorKind::kDenied:
      return grpc::PERMISSION_DENIED;
    case ErrorKind::kConflict:
      return grpc::FAILED_PRECONDITION;
    case ErrorKind::kUnavailable:
      return grpc::UNAVAILABLE;
    case ErrorKind::kUnsupported:
      return grpc::UNIMPLEMENTED;
    case ErrorKind::kTimedOut:
      return grpc::DEADLINE_EXCEEDED;
    case ErrorKind::kRankDied:
    case ErrorKind::kSystem:
      break;
  }
  return grpc::INTERNAL;
}

// A status travels as a header, where a byte can take three, and clients drop a call whose headers
// pass 8 KiB. A long message quotes a long input, and its point may come before or after that.
grpc::Status status_of(const Error& error) {
  constexpr size_t kBytesAtEachEnd = 1000;
  std::string message = error.message;
  if (message.size() > 2 * kBytesAtEachEnd) {
    message.replace(kBytesAtEachEnd, message.size() - 2 * kBytesAtEachEnd, "...");
  }
  return {code_of(error.kind), to_valid_utf8(message)};
}

// gRPC writes "ipv4:10.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
std::string host_of(std::string peer) {
  peer = peer.substr(0, peer.rfind(':')).substr(peer.find(':') + 1);
  return peer.starts_with("%5B") ? "[" + peer.substr(3, peer.size() - 6) + "]" : peer;
}

RpcPeer identify(const grpc::ServerContext& context) {
  RpcPeer peer{.host = host_of(context.peer())};
  for (const grpc::string_ref& uri : context.auth_context()->FindPropertyValues("peer_uri")) {
    const std::string_view text(uri.data(), uri.size());
    for (const CertificateRole role : kCertificateRoles) {
      const std::string prefix = fmt::format("rankd://{}/", role_word(role));
      if (!text.starts_with(prefix)) continue;
      peer.role = role;
      peer.name = text.substr(prefix.size());
    }
  }
  return peer;
}

// Each operation in flight holds a reference. gRPC allows one read and one write at a time.
struct Call : std::enable_shared_from_this<Call> {
  struct Lane {
    std::deque<std::string> queue;
    size_t unsent_bytes = 0;
  };

  virtual ~Call() {
    if (open_calls != nullptr) open_calls->erase(this);
  }
  // Null until a client's call is connected.
  virtual std::shared_ptr<const grpc::AuthContext> peer() const = 0;
  virtual void end_as_revoked() = 0;
  virtual void start_read(void* done) = 0;
  virtual void start_write(const grpc::ByteBuffer& message, void* done) = 0;
  virtual void cancel() = 0;
  virtual void at_end_of_input() = 0;
  virtual void at_empty_queue() {}

  void read() {
    start_read(completion_tag([self = shared_from_this()](bool ok) { self->handle_read(ok); }));
  }

  void handle_read(bool ok) {
    grpc::Slice whole;
    if (!ok || !(incoming.TrySingleSlice(&whole).ok() || incoming.DumpToSingleSlice(&whole).ok())) {
      at_end_of_input();
      return;
    }
    incoming.Clear();
    // A client's first message may overtake the notice that its call has started.
    if (check_peer) std::exchange(check_peer, nullptr)();
    if (!silenced)
      callbacks.on_message({reinterpret_cast<const char*>(whole.begin()), whole.size()});
    read();
  }

  void write() {
    if (std::exchange(writing, true)) return;
    if (lanes.empty()) {
      writing = false;
      at_empty_queue();
      return;
    }
    auto turn = lanes.upper_bound(last_lane);
    if (turn == lanes.end()) turn = lanes.begin();
    last_lane = turn->first;
    auto* bytes = new std::string(std::move(turn->second.queue.front()));
    turn->second.queue.pop_front();
    const size_t size = bytes->size();
    const grpc::Slice slice(
        bytes->data(), size, [](void* owner) { delete static_cast<std::string*>(owner); }, bytes);
    start_write(grpc::ByteBuffer(&slice, 1),
                completion_tag([self = shared_from_this(), turn, size](bool ok) {
                  turn->second.unsent_bytes -= size;
                  if (turn->second.queue.empty()) self->lanes.erase(turn);
                  // After a failure the call is over, and `writing` stays set.
                  if (!ok) return;
                  self->writing = false;
                  self->write();
                }));
  }

  void close(const std::string& why) {
    writing = true;
    if (!std::exchange(silenced, true) && callbacks.on_close) callbacks.on_close(why);
  }

  // The list that it is in, once its peer has been checked.
  std::set<Call*>* open_calls = nullptr;
  std::function<void()> check_peer;
  RpcStream::Callbacks callbacks;
  bool silenced = false;
  grpc::ByteBuffer incoming;
  // Those that have a message waiting or being written.
  std::map<uint32_t, Lane> lanes;
  uint32_t last_lane = 0;
  bool writing = false;
  std::optional<grpc::Status> last_word;
};

class GrpcStream : public RpcStream {
 public:
  explicit GrpcStream(std::shared_ptr<Call> call) : call_(std::move(call)) {}
  ~GrpcStream() override {
    call_->silenced = true;
    if (!call_->last_word) call_->cancel();
  }

  Call& call() const { return *call_; }

  void listen(Callbacks callbacks) override {
    call_->callbacks = std::move(callbacks);
    call_->read();
  }

  size_t unsent_bytes(uint32_t lane) const override {
    const auto found = call_->lanes.find(lane);
    return found == call_->lanes.end() ? 0 : found->second.unsent_bytes;
  }

  void finish(const Result<>& status) override {
    if (std::exchange(call_->silenced, true)) return;
    call_->last_word = status ? grpc::Status::OK : status_of(status.error());
    call_->write();
  }

 private:
  void enqueue(std::string message, uint32_t lane) override {
    if (call_->silenced) return;
    Call::Lane& chosen = call_->lanes[lane];
    chosen.unsent_bytes += message.size();
    chosen.queue.push_back(std::move(message));
    call_->write();
  }

  std::shared_ptr<Call> call_;
};

struct ServerCall : Call {
  std::shared_ptr<const grpc::AuthContext> peer() const override { return context.auth_context(); }
  void end_as_revoked() override {
    if (std::exchange(silenced, true)) return;
    last_word = status_of({ErrorKind::kDenied, "this certificate has been revoked"});
    write();
    if (callbacks.on_close) callbacks.on_close("its certificate has been revoked");
  }
  void start_read(void* done) override { stream.Read(&incoming, done); }
  void start_write(const grpc::ByteBuffer& message, void* done) override {
    stream.Write(message, done);
  }
  void cancel() override { context.TryCancel(); }
  void at_end_of_input() override {
    if (!silenced && callbacks.on_end_of_input) callbacks.on_end_of_input();
  }
  void at_empty_queue() override {
    if (!last_word) return;
    writing = true;
    stream.Finish(*last_word, completion_tag([self = shared_from_this()](bool /*ok*/) {}));
  }

  bool gone = false;
  std::shared_ptr<grpc::CompletionQueue> queue_of_operations;
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
};

struct ClientCall : Call {
  std::shared_ptr<const grpc::AuthContext> peer() const override { return context.auth_context(); }
  void end_as_revoked() override {
    cancel();
    close("its certificate has been revoked");
  }
  void start_read(void* done) override { stream->Read(&incoming, done); }
  void start_write(const grpc::ByteBuffer& message, void* done) override {
    stream->Write(message, done);
  }
  void cancel() override { context.TryCancel(); }
  void at_end_of_input() override {
    stream->Finish(&status, completion_tag([this, self = shared_from_this()](bool /*ok*/) {
      if (status.error_code() == grpc::UNAVAILABLE && !silenced && on_unavailable) {
        on_unavailable(self, status.error_message());
      } else {
        close(status.ok() ? "the call ended" : status.error_message());
      }
    }));
  }

  // Optional: closes the call with a better reason than gRPC's.
  std::function<void(std::shared_ptr<Call>, const std::string& grpc_message)> on_unavailable;
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::Status status;
};

class GrpcRpc : public Rpc {
 public:
  GrpcRpc(Loop& loop, TlsFiles files)
      : loop_(loop), files_(std::move(files)), queues_(loop, builder_.AddCompletionQueue()) {}

  Result<uint16_t> serve(const std::string& address, Traffic traffic, OnCall on_call) override {
    int port = 0;
    builder_.AddListeningPort(address, server_credentials_.for_server(), &port)
        .RegisterAsyncGenericService(&service_)
        .SetMaxReceiveMessageSize(kMaxFrameBytes)
        // A second daemon on the port must fail, not take half of the calls.
        .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
        .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                            traffic == Traffic::kControl ? 10'000 : kPeerAnswerMs)
        .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * kKeepAliveMs)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0)
        .AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    if (traffic == Traffic::kControl) {
      for (const auto& [name, value] : kControlArguments) builder_.AddChannelArgument(name, value);
    }
    server_ = builder_.BuildAndStart();
    if (!server_ || port == 0) {
      return fail_as(ErrorKind::kSystem,
                     "cannot listen on {}: the port is taken, the address is not this machine's, "
                     "or the key does not match the certificate",
                     address);
    }
    on_call_ = std::move(on_call);
    for (int count = 0; count < kWaitingCalls; ++count) await_call();
    queues_.start_polling();
    return port;
  }

  void set_health(const std::string& service, bool serving) override {
    health_.set(service, serving);
    health_.set("", serving);
  }

  std::unique_ptr<RpcStream> call_node(const std::string& address,
                                       const std::string& method) override {
    return dial(address, CertificateRole::kNode, method);
  }

  std::unique_ptr<RpcStream> call_controller(const std::string& address,
                                             const std::string& method) override {
    return dial(address, CertificateRole::kController, method);
  }

  std::unique_ptr<RpcStream> call_beside(const RpcStream& other,
                                         const std::string& method) override {
    const auto call = std::make_shared<ClientCall>();
    call->channel =
        dynamic_cast<ClientCall&>(dynamic_cast<const GrpcStream&>(other).call()).channel;
    return start(call, method);
  }

  Result<> set_identity(TlsIdentity identity) override {
    expiry_ = RANKD_TRY(within(
        files_.certificate, read_chain_expiry(identity.holder.certificate, identity.authorities)));
    client_credentials_ = grpc::SslCredentials({.pem_root_certs = identity.authorities,
                                                .pem_private_key = identity.holder.key,
                                                .pem_cert_chain = identity.holder.certificate});
    server_credentials_.set_identity(identity);
    identity_ = std::move(identity);
    return {};
  }

  void set_files(TlsFiles files) override { files_ = std::move(files); }

  void revoke(const std::vector<std::string>& certificates) override {
    bool has_any_new = false;
    for (const std::string& id : certificates) has_any_new |= revoked_.add(id);
    if (!has_any_new) return;
    for (Call* call : open_calls_) {
      if (revoked_.contains(call->peer().get()))
        loop_.post([held = call->shared_from_this()] { held->end_as_revoked(); });
    }
  }

  const TlsIdentity& identity() const override { return identity_; }
  const ChainExpiry& expiry() const override { return expiry_; }

  Result<> check_in_date() const override {
    if (wall_ns() < expiry_.time_ns) return {};
    return fail_as(ErrorKind::kConflict, "{}", describe_expiry(expiry_, files_));
  }

 private:
  bool admit(Call& call) {
    if (revoked_.contains(call.peer().get())) {
      call.end_as_revoked();
      return false;
    }
    call.open_calls = &open_calls_;
    open_calls_.insert(&call);
    return true;
  }

  std::unique_ptr<RpcStream> dial(const std::string& address, CertificateRole role,
                                  const std::string& method) {
    grpc::ChannelArguments arguments;
    arguments.SetSslTargetNameOverride(role == CertificateRole::kController ? "rankctld" : "rankd");
    arguments.SetMaxReceiveMessageSize(kMaxFrameBytes);
    // A shared connection would bring its back-off along.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMs);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    if (role == CertificateRole::kController) {
      for (const auto& [name, value] : kControlArguments) arguments.SetInt(name, value);
    } else {
      // gRPC takes the first as its time limit for connecting.
      arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kPeerAnswerMs);
      arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPeerAnswerMs);
    }

    const auto call = std::make_shared<ClientCall>();
    call->channel = grpc::CreateCustomChannel("dns:///" + address, client_credentials_, arguments);
    call->on_unavailable = std::bind_front(&GrpcRpc::explain_and_close, this, address);
    return start(call, method);
  }

  std::unique_ptr<RpcStream> start(const std::shared_ptr<ClientCall>& call,
                                   const std::string& method) {
    call->stream =
        grpc::GenericStub(call->channel).PrepareCall(&call->context, method, queues_.first());
    call->writing = true;
    call->check_peer = [this, &own = *call] { admit(own); };
    call->stream->StartCall(completion_tag([call](bool ok) {
      if (ok && call->check_peer) std::exchange(call->check_peer, nullptr)();
      if (!ok || call->silenced) return;
      call->writing = false;
      call->write();
    }));
    queues_.start_polling();
    return std::make_unique<GrpcStream>(call);
  }

  void explain_and_close(const std::string& address, std::shared_ptr<Call> call,
                         const std::string& grpc_message) {
    const Result<> in_date = check_in_date();
    const std::string cause = in_date ? plain_cause(grpc_message) : in_date.error().message;
    if (cause != kHandshakeFailed) {
      call->close(cause);
      return;
    }
    run_on_own_thread([this, address, cause, call = std::move(call),
                       authorities = identity_.authorities]() mutable {
      const std::string why = find_expired_server(address, authorities).value_or(cause);
      loop_.post([call = std::move(call), why] { call->close(why); });
    });
  }

  void await_call() {
    const auto call = std::make_shared<ServerCall>();
    call->queue_of_operations = queues_.with_room(open_calls_.size());
    call->context.AsyncNotifyWhenDone(completion_tag([call](bool /*ok*/) {
      call->gone = true;
      if (call->callbacks.on_close) call->close("the caller left");
    }));
    service_.RequestCall(&call->context, &call->stream, call->queue_of_operations.get(),
                         queues_.first(), completion_tag([this, call](bool ok) {
                           if (!ok) return;
                           await_call();
                           if (admit(*call))
                             accept(call->context, std::make_unique<GrpcStream>(call));
                           // The end of a call can overtake its start.
                           if (call->gone) call->close("the caller left");
                         }));
  }

  void accept(const grpc::GenericServerContext& context, std::unique_ptr<RpcStream> stream) {
    if (HealthService::serves(context.method())) {
      health_.accept(context.method(), std::move(stream));
    } else {
      on_call_(context.method(), identify(context), std::move(stream));
    }
  }

  Loop& loop_;
  TlsFiles files_;
  TlsIdentity identity_;
  ChainExpiry expiry_;
  std::shared_ptr<grpc::ChannelCredentials> client_credentials_;
  RenewableServerCredentials server_credentials_;
  grpc::ServerBuilder builder_;
  grpc::AsyncGenericService service_;
  CompletionQueues queues_;
  std::unique_ptr<grpc::Server> server_;
  OnCall on_call_;
  HealthService health_;
  RevokedPeers revoked_;
  std::set<Call*> open_calls_;
};

}  // namespace

Result<std::unique_ptr<Rpc>> Rpc::create(Loop& loop, const TlsFiles& tls) {
  tune_libraries();
  TlsIdentity identity = RANKD_TRY(TlsIdentity::read(tls));
  RANKD_TRY(within(tls.authority, read_expiry(identity.authorities)));
  if (RANKD_TRY(within(tls.certificate, read_expiry(identity.holder.certificate))) <
      wall_ns() / kSecond) {
    return fail("{} has expired; renew it with `rankctl certs`", tls.certificate);
  }
  std::unique_ptr<Rpc> rpc = std::make_unique<GrpcRpc>(loop, tls);
  RANKD_TRY(rpc->set_identity(std::move(identity)));
  return rpc;
}

}  // namespace rankd
