#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <optional>

#include "lib/net/certs/tls_identity.h"

namespace rankd {

// A server's side of mutual TLS, with an identity that can be replaced while the server listens.
// gRPC's C++ API offers that only for files that gRPC reads by itself, and accepts a key and a
// certificate that do not match. This object must outlive the server.
class RenewableServerCredentials {
 public:
  // Any thread may call this. The identity applies from the next handshake, and leaves connections
  // as they are.
  void set_identity(TlsIdentity identity);
  // Makes the credentials for one listening address. The identity must have been set.
  std::shared_ptr<grpc::ServerCredentials> for_server();

 private:
  // gRPC calls it before each handshake.
  static grpc_ssl_certificate_config_reload_status fetch(
      void* self, grpc_ssl_server_certificate_config** config);

  std::mutex mutex_;
  // A new identity, kept until gRPC has fetched it.
  std::optional<TlsIdentity> unfetched_;
};

}  // namespace rankd
