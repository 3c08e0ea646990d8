#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"

namespace rankd {

// Receives the signals that Slurm sends to the steps of the Slurm job around rankrun. It does so by
// running a small step of its own, which relays them. If that step cannot start, the job runs all
// the same. Use it only on the loop's thread.
class SlurmSignals {
 public:
  // Whether this process is in a Slurm job but outside the job's steps, so that Slurm's signals do
  // not reach it.
  static bool are_missed(const Environment& environment);

  // The step starts once the loop has run for a moment, so that a short job needs none.
  SlurmSignals(Loop& loop, Environment environment);
  SlurmSignals(const SlurmSignals&) = delete;
  // Waits a little for the step to end.
  ~SlurmSignals();

  void start_now();
  void listen(std::function<void(int signal)> on_signal) { on_signal_ = std::move(on_signal); }
  // Lets the step end.
  void release() { line_.reset(); }

 private:
  void read_signals();

  Loop& loop_;
  Environment environment_;
  Timer start_timer_;
  std::optional<Child> relay_;
  std::optional<FdWatch> line_;
  std::string unread_;
  std::function<void(int)> on_signal_;
};

}  // namespace rankd
