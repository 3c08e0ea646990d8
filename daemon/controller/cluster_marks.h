#pragma once

#include <cstdint>
#include <string>

#include "lib/controller/logic/store.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/service/daemon/mark_file.h"

namespace rankd {

// The controller's NumberMark, and which other marks are evidence of this cluster's past.
//
// A mark names its cluster as AUTHORITY/STORE. The second part is random, and is kept in the store.
// A store that has been lost takes it along, so an unused store goes by the authority alone.
class ClusterMarks {
 public:
  ClusterMarks(const std::string& state_folder, const StoredState& state,
               const TlsIdentity& identity);

  const std::string& cluster() const { return committed_.cluster(); }
  // What the nodes are told.
  const wire::NumberMark& mark() const { return file_.mark(); }

  // What the state folder remembered at the start. Empty if that is another cluster's.
  wire::NumberMark remembered() const;
  bool believes(const wire::NumberMark& of_node) const;

  // Returns whether the mark has changed. Only what is committed counts, or a crash would look like
  // the loss of the store.
  bool raise(const Changes& committed);

 private:
  bool may_be_ours(const wire::NumberMark& mark) const;

  MarkFile file_;
  std::string authority_;
  // The store's highest numbers.
  wire::NumberMark committed_;
};

}  // namespace rankd
