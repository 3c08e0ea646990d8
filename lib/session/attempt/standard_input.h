#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/session/attempt/input_copy.h"

namespace rankd {

// Reads rankrun's stdin on a thread of its own, as the messages of launcher_protocol.h. That thread
// may be blocked for ever, so the process must exit without destroying this object.
class StandardInput {
 public:
  using Reader = std::function<void(const std::string& message)>;

  // With `may_start_over`, it keeps a copy of what it passes on from a pipe. `on_failure` is
  // called if that copy cannot be read.
  StandardInput(Loop& loop, bool may_start_over, std::function<void(const Error&)> on_failure);

  // Calls back once, from the loop.
  void read(Reader reader);
  // Fails if some of a pipe's input has been passed on and not kept.
  Result<> check_start_over() const { return copy_ ? copy_->check() : Result<>(); }
  // The job has ended and will run again. A file or a pipe is then read from where it first was. Of
  // a terminal, what has not been passed on is kept for the next read().
  void start_over();

 private:
  void deliver();

  Loop& loop_;
  std::function<void(const Error&)> on_failure_;
  Reader reader_;
  bool is_reading_ = false;
  std::optional<std::string> unclaimed_;
  // Negative unless stdin is a file.
  off_t start_;
  bool must_rewind_ = false;
  std::optional<InputCopy> copy_;
  Worker worker_;
};

// Whether something may wait for a prompt before it writes our input: a program at the other end of
// a pipe, or a person who reads our output through one, as with `| tee`.
bool input_may_answer();

}  // namespace rankd
