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
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/net/psk/rpc_stream.h"
#include "lib/service/config/config.h"

namespace rankd {

// Who is calling, by the certificate that the authority signed.
struct RpcPeer {
  // Nothing if the certificate has no rankd:// name.
  std::optional<CertificateRole> role;
  std::string name;
  // The caller's IP address, in brackets for IPv6.
  std::string host;
};

// An Rpc must last until the process exits, and the exit must skip destructors (std::quick_exit). A
// daemon gains nothing from shutting gRPC down, and its peers already survive its crash.
class Rpc : public Dialer {
 public:
  using OnCall =
      std::function<void(const std::string& method, const RpcPeer&, std::unique_ptr<RpcStream>)>;

  // For bulk data, gRPC measures each link to size its window, which triples the packets of a quiet
  // link. Calls to the controller count as control traffic.
  enum class Traffic { kBulk, kControl };

  static Result<std::unique_ptr<Rpc>> create(Loop& loop, const TlsFiles& tls);

  // Listens on the address, and returns the port. The standard health service is answered without
  // `on_call`.
  virtual Result<uint16_t> serve(const std::string& address, Traffic traffic, OnCall on_call) = 0;
  // What the health service says of the server as a whole, and of `service`.
  virtual void set_health(const std::string& service, bool serving) = 0;
  // As call_node(), but the server must have the controller's certificate.
  virtual std::unique_ptr<RpcStream> call_controller(const std::string& address,
                                                     const std::string& method) = 0;

  // Sets the certificate for new connections in either direction. Existing connections go on, even
  // once their certificate has expired.
  virtual Result<> set_identity(TlsIdentity identity) = 0;
  // Sets the paths that error messages about the certificate mention.
  virtual void set_files(TlsFiles files) = 0;
  // Ends every call whose other end has one of these certificate_id()s, now and from now on. A call
  // that ends for this gets its `on_close`.
  virtual void revoke(const std::vector<std::string>& certificates) = 0;
  virtual const TlsIdentity& identity() const = 0;
  virtual const ChainExpiry& expiry() const = 0;
  // Fails, and names the file, once no connection can be made with this identity.
  virtual Result<> check_in_date() const = 0;
};

}  // namespace rankd
