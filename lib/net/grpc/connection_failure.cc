#include "lib/net/grpc/connection_failure.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <array>
#include <memory>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/net/psk/rpc_stream.h"

namespace rankd {
namespace {

// By a phrase of gRPC's, in lower case. The first that fits counts.
constexpr auto kPlainCauses = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"connection refused", "connection refused"},
    {"no route to host", "no route to host"},
    {"network is unreachable", "the network is unreachable"},
    {"dns resolution failed", "its name does not resolve"},
    {"errors resolving", "its name does not resolve"},
    {"timed out", kNoAnswer},
    {"timeout", kNoAnswer},
    {"connection reset", "the connection was reset"},
    {"ssl handshake failed", kHandshakeFailed},
    {"tls handshake failed", kHandshakeFailed},
    {"socket closed", "it closed the connection"},
});

using BioChain = std::unique_ptr<BIO, decltype(&BIO_free_all)>;

// In PEM, and not verified. Empty if the server shows none.
std::string fetch_certificates(const std::string& address) {
  constexpr int kLimitSeconds = 2;
  constexpr int kNapMs = 20;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const BioChain link(context ? BIO_new_ssl_connect(context.get()) : nullptr, BIO_free_all);
  const BioChain pem(BIO_new(BIO_s_mem()), BIO_free_all);
  SSL* session = nullptr;
  if (!link || !pem || BIO_get_ssl(link.get(), &session) != 1) return "";
  BIO_set_conn_hostname(link.get(), address.c_str());
  // We show no certificate, so the server refuses us, but it has shown its own by then.
  BIO_do_connect_retry(link.get(), kLimitSeconds, kNapMs);
  const STACK_OF(X509)* chain = SSL_get_peer_cert_chain(session);
  for (int at = 0; at < sk_X509_num(chain); ++at) {
    PEM_write_bio_X509(pem.get(), sk_X509_value(chain, at));
  }
  std::string text(BIO_ctrl_pending(pem.get()), '\0');
  BIO_read(pem.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

}  // namespace

std::string plain_cause(const std::string& grpc_message) {
  const std::string message = to_lower(grpc_message);
  for (const auto& [phrase, cause] : kPlainCauses) {
    if (message.contains(phrase)) return std::string(cause);
  }
  return grpc_message;
}

std::optional<std::string> find_expired_server(const std::string& address,
                                               std::string_view authorities) {
  const Result<ChainExpiry> expiry = read_chain_expiry(fetch_certificates(address), authorities);
  if (!expiry || expiry->time_ns > wall_ns()) return std::nullopt;
  return fmt::format("its {}certificate {}",
                     expiry->link == ChainExpiry::Link::kHolder ? "" : "authority's ",
                     describe_expiry(expiry->time_ns));
}

}  // namespace rankd
