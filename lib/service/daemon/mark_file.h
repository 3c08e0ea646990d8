#pragma once

#include <string>

#include "lib/base/os/fd.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Keeps the highest numbers that a daemon has heard of in its state folder. The file is not synced,
// and a failure is passed over, since every daemon of the cluster has one.
class MarkFile {
 public:
  explicit MarkFile(const std::string& state_folder);

  const wire::NumberMark& mark() const { return mark_; }
  // Keeps the higher of each number, except that the mark of another cluster replaces the file's.
  // Returns whether anything has changed.
  bool raise(const wire::NumberMark& mark);

 private:
  Fd file_;
  wire::NumberMark mark_;
};

}  // namespace rankd
