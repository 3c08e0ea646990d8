#pragma once

#include <grpcpp/security/auth_context.h>

#include <map>
#include <set>
#include <string>

namespace rankd {

// The certificates that are refused, although their authority has signed them.
class RevokedPeers {
 public:
  // Takes a certificate_id(). Returns false if that certificate was revoked already.
  bool add(const std::string& id) { return ids_.insert(id).second; }
  // Whether the other end of the call has presented a revoked certificate.
  bool contains(const grpc::AuthContext* call);

 private:
  std::set<std::string> ids_;
  // The ids of the certificates seen so far, by their PEM text, since parsing a certificate takes
  // longer than a call.
  std::map<std::string, std::string> known_ids_;
};

}  // namespace rankd
