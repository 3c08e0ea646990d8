// Output helpers for all of rankctl's commands.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "lib/base/core/text.h"
#include "lib/base/os/fd.h"
#include "lib/report/text_sink.h"

namespace rankd {

// Writes to the standard streams, and keeps the first failure for the command's result.
class Console {
 public:
  void write(int fd, std::string_view text) {
    if (status_ && !write_all(fd, text)) status_ = fail_errno("cannot write the output");
  }
  TextSink sink(int fd) {
    return [this, fd](std::string_view text) { write(fd, text); };
  }
  const Result<>& status() const { return status_; }

 private:
  Result<> status_;
};

// Prints `text` to stdout, and returns the exit code for a command that does nothing else.
inline Result<int> print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("cannot write the output");
  return 0;
}

inline void say(const std::string& message) {
  write_all(STDERR_FILENO, message_line("rankctl", message));
}

}  // namespace rankd
