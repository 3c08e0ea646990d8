#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/controller/logic/store.h"
#include "lib/net/certs/known_revocations.h"
#include "lib/net/grpc/rpc.h"

namespace rankd {

// Gathers a serving controller's revocations from the store, the state folder, the nodes and the
// administrator, any of which may know of some that the others have lost.
class RevocationKeeper {
 public:
  // Adds the state folder's revocations to `state`, and has the Rpc refuse all of them.
  RevocationKeeper(Rpc& rpc, const std::string& state_folder, StoredState& state);

  // The signed lists, which go to the nodes with every revocation.
  const std::string& lists() const { return known_.lists(); }

  // As ControllerSettings::read_revocations. It also keeps the lists.
  Result<std::vector<std::string>> read(std::string_view pem);
  // Takes those of a node's lists that the authority has signed. Gives the certificates that are
  // news, which the Rpc now refuses.
  std::vector<std::string> recover(const std::string& pem);
  // If anything has changed, saves it in the state folder and gives the certificates that the store
  // lacks. The nodes must then be told of the lists, even if there is no such certificate.
  std::optional<std::vector<std::string>> drain_changes();

 private:
  std::string signers() const;

  Rpc& rpc_;
  KnownRevocations known_;
  std::vector<std::string> unstored_;
  bool has_changed_ = true;
};

}  // namespace rankd
