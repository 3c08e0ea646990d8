#pragma once

#include <string>

#include "lib/base/os/fd.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// A file in a daemon's state folder with the highest job and allocation ids that the daemon has
// heard of. A controller whose store has lower ids has lost a part of its past. The file is not
// synced and failures are ignored, since every daemon of the cluster has such a file.
class IssuedIdsFile {
 public:
  explicit IssuedIdsFile(const std::string& state_folder);

  const wire::IssuedIds& highest() const { return highest_; }
  // Keeps the higher of each id. The ids of another cluster replace the file's. Returns whether
  // anything has changed.
  bool raise(const wire::IssuedIds& ids);

 private:
  Fd file_;
  wire::IssuedIds highest_;
};

}  // namespace rankd
