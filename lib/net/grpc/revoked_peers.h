#pragma once

#include <grpcpp/security/auth_context.h>

#include <map>
#include <set>
#include <string>

namespace rankd {

// The certificates that are refused, although their authority has signed them.
class RevokedPeers {
 public:
  // Takes a certificate_id(), and returns whether it is news.
  bool add(const std::string& id) { return ids_.insert(id).second; }
  // Whether the other end of the call has shown one of them.
  bool contains(const grpc::AuthContext* call);

 private:
  std::set<std::string> ids_;
  // By their text, since parsing a certificate takes longer than a call.
  std::map<std::string, std::string> known_ids_;
};

}  // namespace rankd
