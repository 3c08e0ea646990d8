#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// What a job has read of a pipe, kept in a nameless temporary file so that a retry can read it too.
class InputCopy {
 public:
  // Adds what has just been passed on. Past the limit, or on a full disk, the copy is given up.
  void append(std::string_view data);
  // Fails once the copy has been given up.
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
