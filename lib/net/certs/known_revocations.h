#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// The revocations that a daemon knows of. They are kept in the daemon's state folder, so that
// restoring the controller's store from a backup cannot undo them. The file `revoked` lists their
// certificate_id()s. The file `revoked.pem` has the signed lists, with which a node proves the
// revocations to a controller that has lost its disk. Not thread-safe.
class KnownRevocations {
 public:
  explicit KnownRevocations(const std::string& state_folder);

  std::vector<std::string> certificates() const { return {ids_.begin(), ids_.end()}; }
  const std::string& lists() const { return lists_; }

  void add_certificates(const std::vector<std::string>& ids);
  // Adds each list in `pem` that one of `signers` has signed, and the certificates that it revokes.
  // A list is kept only while it revokes something that no later list does. Returns whether the
  // kept lists have changed.
  bool add_lists(std::string_view pem, std::string_view signers);
  // Replaces the lists unchecked. A node calls this with its controller's lists, which the
  // controller has verified and merged with the node's own.
  void replace_lists(const std::string& pem);

  // Writes whatever has changed to the disk. After a failure, the next call tries again.
  Result<> save();

 private:
  std::string ids_path_;
  std::string lists_path_;
  std::set<std::string> ids_;
  std::string lists_;
  bool are_ids_saved_ = true;
  bool are_lists_saved_ = true;
};

}  // namespace rankd
