#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// The revocations that a daemon has heard of, kept in its state folder where no restore of the
// store can undo them. The file `revoked` has their certificate_id()s. The file `revoked.pem` has
// the signed lists, with which a node proves them to a controller that has lost its disk.
class KnownRevocations {
 public:
  explicit KnownRevocations(const std::string& state_folder);

  std::vector<std::string> certificates() const { return {ids_.begin(), ids_.end()}; }
  const std::string& lists() const { return lists_; }

  void add_certificates(const std::vector<std::string>& ids);
  // Takes those of the lists in `pem` that one of `signers` has signed, and their certificates. A
  // list is kept only while it revokes something that no later one does. Returns whether the lists
  // have changed.
  bool add_lists(std::string_view pem, std::string_view signers);
  // For a node, whose controller has checked the lists and has added the node's own to them.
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
