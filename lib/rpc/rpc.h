// gRPC over mutual TLS, as streams of serialized messages on the process's loop. Every kind of call
// is a stream on the wire, so this serves unary methods too, and no other file of a daemon needs
// gRPC's headers. One thread polls gRPC, and only posts to the loop.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/certs/tls_identity.h"
#include "lib/config/config.h"
#include "lib/loop/loop.h"

namespace rankd {

inline constexpr const char* kControlMethod = "/rankd.wire.Control/Connect";
inline constexpr const char* kPeerMethod = "/rankd.wire.Peer/Send";
// Every server answers an empty message to this.
inline constexpr const char* kHealthMethod = "/grpc.health.v1.Health/Check";

// Who is calling, by the certificate that the authority signed.
struct RpcPeer {
  // Nothing if the certificate has no rankd:// name.
  std::optional<CertificateRole> role;
  std::string name;
  // Its IP address, in brackets for IPv6.
  std::string host;
};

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

  struct Call;

  explicit RpcStream(std::shared_ptr<Call> call) : call_(std::move(call)) {}
  RpcStream(const RpcStream&) = delete;
  ~RpcStream();

  // Starts reading. No message is taken from the peer before this is called.
  void listen(Callbacks callbacks);
  void send(const auto& message) { send_bytes(message.SerializeAsString()); }
  // Messages keep their order within a lane, and the lanes that have any take turns.
  void send_bytes(std::string message, uint32_t lane = 0);
  size_t unsent_bytes(uint32_t lane = 0) const;
  // Ends a server's side of the call with this status, after the messages that it has sent. No
  // callback follows.
  void finish(const Result<>& status);

 private:
  friend class Rpc;

  std::shared_ptr<Call> call_;
};

// It must last until the process exits, which must skip destructors (std::quick_exit): a daemon has
// nothing to gain from shutting gRPC down, and its peers already survive its crash.
class Rpc {
 public:
  using OnCall =
      std::function<void(const std::string& method, const RpcPeer&, std::unique_ptr<RpcStream>)>;

  // For bulk data gRPC measures each link to size its window, which triples the packets of a quiet
  // one. Calls to the controller count as control.
  enum class Traffic { kBulk, kControl };

  static Result<std::unique_ptr<Rpc>> create(Loop& loop, const TlsFiles& tls);
  virtual ~Rpc() = default;

  // Listens on the address, and returns the port. The standard health service is answered without
  // `on_call`.
  virtual Result<uint16_t> serve(const std::string& address, Traffic traffic, OnCall on_call) = 0;
  // What the health service says of the server as a whole, and of `service`.
  virtual void set_health(const std::string& service, bool serving) = 0;
  // Starts a call on a connection of its own, and does not retry it. The server must have a
  // certificate of `role`.
  virtual std::unique_ptr<RpcStream> call(const std::string& address, CertificateRole role,
                                          const std::string& method) = 0;
  // Starts another call on the connection of one that call() has made.
  virtual std::unique_ptr<RpcStream> call_beside(const RpcStream& other,
                                                 const std::string& method) = 0;

  // Sets the certificate for new connections in either direction. Those that exist go on, even once
  // their certificate has expired.
  virtual Result<> set_identity(TlsIdentity identity) = 0;
  virtual const TlsIdentity& identity() const = 0;
  virtual const ChainExpiry& expiry() const = 0;
  // Fails, and names the file, once no connection can be made with this identity.
  virtual Result<> check_in_date() const = 0;

 protected:
  static RpcStream::Call& call_of(const RpcStream& stream) { return *stream.call_; }
};

}  // namespace rankd
