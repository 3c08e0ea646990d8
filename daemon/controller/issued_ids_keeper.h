#pragma once

#include <cstdint>
#include <string>

#include "lib/controller/logic/store.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/service/daemon/issued_ids_file.h"

namespace rankd {

// Tracks the highest job and allocation ids that this cluster has issued, and judges whether the
// ids that a node or the state folder remembers belong to this cluster.
//
// The ids name their cluster as AUTHORITY/STORE. The second part is random, and is kept in the
// store. A lost store loses that part too, so an unused store accepts any ids of the same
// authority.
class IssuedIdsKeeper {
 public:
  IssuedIdsKeeper(const std::string& state_folder, const StoredState& state,
                  const TlsIdentity& identity);

  const std::string& cluster() const { return committed_.cluster(); }
  // The ids that the nodes are told to remember.
  const wire::IssuedIds& highest() const { return file_.highest(); }

  // The ids that the state folder had at the start. Empty if they are another cluster's.
  wire::IssuedIds remembered() const;
  bool believes(const wire::IssuedIds& of_node) const;

  // Returns whether the highest ids have changed. Only committed ids count, since otherwise a crash
  // would look like the loss of the store.
  bool raise(const Changes& committed);

 private:
  bool may_be_ours(const wire::IssuedIds& ids) const;

  IssuedIdsFile file_;
  std::string authority_;
  // The store's highest numbers.
  wire::IssuedIds committed_;
};

}  // namespace rankd
