#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// A copy of the input that a job has read from a pipe, kept in an unnamed temporary file so that a
// retry can read the same input.
class InputCopy {
 public:
  // Appends input that has just been sent to the job. If the copy grows too large or the disk is
  // full, the copy is abandoned.
  void append(std::string_view data);
  // Fails if the copy has been abandoned.
  Result<> check() const { return kept_; }

  void rewind() { position_ = 0; }
  bool has_unread() const { return position_ < size_; }
  Result<std::string> read(size_t most);

 private:
  Result<> store(std::string_view data);

  Fd file_;
  size_t size_ = 0;
  size_t position_ = 0;
  Result<> kept_;
};

}  // namespace rankd
