#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/controller/logic/store.h"
#include "lib/net/certs/known_revocations.h"
#include "lib/net/grpc/rpc.h"

namespace rankd {

// Gathers a serving controller's certificate revocations from the store, the state folder, the
// nodes and the administrator. Any of these sources may have revocations that the others have lost.
class RevocationKeeper {
 public:
  // Adds the state folder's revocations to `state`, and has the Rpc refuse all of them.
  RevocationKeeper(Rpc& rpc, const std::string& state_folder, StoredState& state);

  // The signed lists, which go to the nodes with every revocation.
  const std::string& lists() const { return known_.lists(); }

  // Implements ControllerSettings::read_revocations, and also keeps the signed lists.
  Result<std::vector<std::string>> read(std::string_view pem);
  // Accepts a node's lists if the authority has signed them. Gives the newly revoked certificates,
  // which the Rpc now refuses.
  std::vector<std::string> recover(const std::string& pem);
  // If the revocations have changed, saves them in the state folder and gives the certificates that
  // the store lacks. The nodes must then be sent the lists, even if the store lacks no certificate.
  std::optional<std::vector<std::string>> drain_changes();

 private:
  std::string signers() const;

  Rpc& rpc_;
  KnownRevocations known_;
  std::vector<std::string> unstored_;
  bool has_changed_ = true;
};

}  // namespace rankd
