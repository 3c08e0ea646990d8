#pragma once

#include <string>
#include <vector>

#include "lib/net/certs/known_revocations.h"
#include "lib/service/daemon/issued_ids_file.h"

namespace rankd {

// What a node remembers of its cluster across restarts, apart from its jobs. If the disk is
// full, new facts last only until the next restart.
class NodeMemory {
 public:
  explicit NodeMemory(std::string state_folder);

  // The highest ids that the controller has issued, from which it can tell that its store was lost.
  IssuedIdsFile& numbers() { return numbers_; }

  // Why the node must be drained, until the controller has stored that. The first fault is kept.
  const std::string& fault() const { return fault_; }
  void note_fault(const std::string& fault);
  void forget_fault(const std::string& stored);

  // The revoked certificates. The controller sends them on each link, but the node must know them
  // before that, since a controller's own certificate may be among them.
  std::vector<std::string> revoked() const { return revoked_.certificates(); }
  void add_revoked(const wire::Revocations& revocations);
  // The signed lists, which the node's Hello carries in case the controller has lost them.
  const std::string& revocation_lists() const { return revoked_.lists(); }

 private:
  std::string folder_;
  IssuedIdsFile numbers_;
  std::string fault_;
  KnownRevocations revoked_;
};

}  // namespace rankd
