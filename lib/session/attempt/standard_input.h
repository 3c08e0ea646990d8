#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/session/attempt/input_copy.h"

namespace rankd {

// Reads rankrun's stdin on a thread of its own, and delivers it as the messages of
// launcher_protocol.h. Call its methods only on the loop's thread. The reading thread may block for
// ever, so the process must exit without destroying this object.
class StandardInput {
 public:
  using Reader = std::function<void(const std::string& message)>;

  // With `may_start_over`, input from a pipe is also copied to a file for a retry. `on_failure` is
  // called if that copy cannot be read.
  StandardInput(Loop& loop, bool may_start_over, std::function<void(const Error&)> on_failure);

  // Asks for the next message. `reader` is called once, on the loop.
  void read(Reader reader);
  // Fails if the input cannot be replayed, because some of a pipe's data was not kept.
  Result<> check_start_over() const { return copy_ ? copy_->check() : Result<>(); }
  // Prepares for a retry of the job. A file or a pipe is read again from where it began. For a
  // terminal, input that has not been delivered yet is kept for the next read().
  void start_over();

 private:
  void deliver();

  Loop& loop_;
  std::function<void(const Error&)> on_failure_;
  Reader reader_;
  bool is_reading_ = false;
  std::optional<std::string> unclaimed_;
  // The offset at which reading began, or a negative number if stdin is not a file.
  off_t start_;
  bool must_rewind_ = false;
  std::optional<InputCopy> copy_;
  Worker worker_;
};

// Whether the writer of rankrun's input may be waiting to see a prompt. That is so for a program at
// the other end of a pipe, and for a person who reads the output through a pipe, as with `| tee`.
bool input_may_answer();

}  // namespace rankd
