#include "lib/net/grpc/library_tuning.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>
#include <openssl/ssl.h>

#include <cstdlib>

namespace rankd {
namespace {

// OpenSSL calls the hook for each connection that it makes. Release 3.0 does that last, and later
// ones do it before the connection is built, when these calls crash.
void tune_openssl_3_0() {
  const auto on_new = [](void* parent, auto... /*unused*/) {
    auto* connection = static_cast<SSL*>(parent);
    // An idle connection would keep two buffers of 16 KiB.
    SSL_set_mode(connection, SSL_MODE_RELEASE_BUFFERS);
    // No daemon resumes a session, and each ticket parses the client's certificate again.
    SSL_set_num_tickets(connection, 0);
  };
  SSL_get_ex_new_index(0, nullptr, on_new, nullptr, nullptr);
}

}  // namespace

void tune_libraries() {
  // The system's resolver knows every source of host names, and gRPC's own does not.
  setenv("GRPC_DNS_RESOLVER", "native", 0);
  // Debian's Abseil enters every lock in a graph, as an aid to debugging.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  // Both versions are those of the libraries that were loaded, which may be newer than the headers.
  if (grpc::Version().starts_with("1.51.")) {
    // With this on, a connection that has had one long message keeps a read buffer of 64 KiB.
    setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", 0);
  }
  if (OPENSSL_version_major() == 3 && OPENSSL_version_minor() == 0) tune_openssl_3_0();
}

}  // namespace rankd
