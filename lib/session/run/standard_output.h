#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/loop/loop.h"

namespace rankd {

// Writes the ranks' output to rankrun's stdout and stderr. Its calls block, so only a display's
// worker thread makes them.
class StandardOutput {
 public:
  // Called on the loop with the errno and the description of a stream's first failed write.
  using OnFailure = std::function<void(int error_number, const Error&)>;

  StandardOutput(Loop& loop, OnFailure on_failure)
      : loop_(loop), on_failure_(std::move(on_failure)) {}

  // Returns false if the bytes were dropped. Once a write to `fd` has failed, all later bytes for
  // it are dropped.
  bool write(int fd, std::string_view bytes);
  // Passes on the failure of some other write, such as one to an output file.
  void report_failure(int error_number, Error error);

 private:
  Loop& loop_;
  OnFailure on_failure_;
  // Both are indexed by the descriptor.
  std::array<bool, 3> has_failed_{};
  std::array<bool, 3> is_widened_{};
};

// Writes to stderr directly, for use when a display's worker is blocked. It gives up after a short
// time if stderr blocks too.
void write_unless_stalled(std::string text);

}  // namespace rankd
