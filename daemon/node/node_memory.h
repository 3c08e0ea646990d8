#pragma once

#include <string>
#include <vector>

#include "lib/net/certs/known_revocations.h"
#include "lib/service/daemon/mark_file.h"

namespace rankd {

// What a node remembers of its cluster across restarts, apart from its jobs. Where the disk is
// full, it remembers only until the next.
class NodeMemory {
 public:
  explicit NodeMemory(std::string state_folder);

  MarkFile& numbers() { return numbers_; }

  // Why the node must be drained, until the controller has stored that. The first fault is kept.
  const std::string& fault() const { return fault_; }
  void note_fault(const std::string& fault);
  void forget_fault(const std::string& stored);

  // The controller tells these on each link, but one of them may be its own.
  std::vector<std::string> revoked() const { return revoked_.certificates(); }
  void add_revoked(const wire::Revocations& revocations);
  // For its Hello, in case the controller has lost them.
  const std::string& revocation_lists() const { return revoked_.lists(); }

 private:
  std::string folder_;
  MarkFile numbers_;
  std::string fault_;
  KnownRevocations revoked_;
};

}  // namespace rankd
