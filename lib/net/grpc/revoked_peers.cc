#include "lib/net/grpc/revoked_peers.h"

#include <grpc/grpc_security_constants.h>

#include <algorithm>

#include "lib/net/certs/revocation.h"

namespace rankd {

bool RevokedPeers::contains(const grpc::AuthContext* call) {
  if (ids_.empty() || call == nullptr) return false;
  return std::ranges::any_of(
      call->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME), [&](const grpc::string_ref& pem) {
        const auto [known, is_new] = known_ids_.try_emplace({pem.data(), pem.size()});
        if (is_new) known->second = certificate_id(known->first).value_or("");
        return ids_.contains(known->second);
      });
}

}  // namespace rankd
