#include "lib/net/grpc/server_credentials.h"

#include <grpc/grpc.h>

#include <type_traits>
#include <utility>

namespace rankd {
namespace {

// Gives credentials of gRPC's C API to its C++ server. The base class is an interface in old
// releases, and in new ones it takes the C object.
template <typename Base>
class CoreCredentials : public Base {
 public:
  explicit CoreCredentials(grpc_server_credentials* core)
    requires std::is_abstract_v<Base>
      : core_(core) {}
  explicit CoreCredentials(grpc_server_credentials* core)
    requires(!std::is_abstract_v<Base>)
      : Base(core), core_(core) {}

 private:
  // Callers are known by their certificates alone.
  void SetAuthMetadataProcessor(  // NOLINT(readability-identifier-naming)
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

  int AddPortToServer(const std::string& address,  // NOLINT(readability-identifier-naming)
                      grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), core_);
  }

  grpc_server_credentials* core_;
};

}  // namespace

void RenewableServerCredentials::set_identity(TlsIdentity identity) {
  const std::scoped_lock lock(mutex_);
  unfetched_ = std::move(identity);
}

std::shared_ptr<grpc::ServerCredentials> RenewableServerCredentials::for_server() {
  return std::make_shared<CoreCredentials<grpc::ServerCredentials>>(
      grpc_ssl_server_credentials_create_with_options(
          grpc_ssl_server_credentials_create_options_using_config_fetcher(
              GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, fetch, this)));
}

grpc_ssl_certificate_config_reload_status RenewableServerCredentials::fetch(
    void* self, grpc_ssl_server_certificate_config** config) {
  auto& credentials = *static_cast<RenewableServerCredentials*>(self);
  const std::scoped_lock lock(credentials.mutex_);
  const std::optional<TlsIdentity> fresh = std::exchange(credentials.unfetched_, std::nullopt);
  if (!fresh) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const grpc_ssl_pem_key_cert_pair pair{fresh->holder.key.c_str(),
                                        fresh->holder.certificate.c_str()};
  *config = grpc_ssl_server_certificate_config_create(fresh->authorities.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

}  // namespace rankd
