#pragma once

#include <csignal>
#include <deque>
#include <functional>
#include <set>
#include <span>

#include "lib/base/loop/loop.h"
#include "lib/client/slurm_signals.h"
#include "lib/session/attempt/session_clock.h"

namespace rankd {

// Whether schedulers use this signal to warn that a job will soon be ended. It is forwarded to the
// ranks, and the job goes on.
inline bool is_warning_signal(int signal) {
  return signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGURG;
}

// Watches the signals that rankrun receives from its user or a scheduler. Each is either forwarded
// to the ranks or interrupts the run. Use it only on the loop's thread.
class LauncherSignals {
 public:
  struct Callbacks {
    std::function<void(int signal)> forward;
    std::function<void(int signal)> interrupt;
    // Optional. Called at once for a signal that ends the run or warns of its end. `forward` or
    // `interrupt` follows, perhaps a moment later.
    std::function<void(int signal)> on_warning;
  };

  // `slurm` may be null. Until listen() is called, a signal that ends the run or warns of its end
  // stops the loop.
  LauncherSignals(Loop& loop, SessionClock& clock, bool in_allocation, SlurmSignals* slurm,
                  std::span<const int> also_forwarded = {});

  void listen(Callbacks callbacks) { callbacks_ = std::move(callbacks); }
  // The first signal that has stopped the loop, or 0.
  int early_signal() const { return early_signal_; }
  bool in_allocation() const { return in_allocation_; }
  // Says that a forwarded signal has reached the controller. If it was SIGTSTP, rankrun now
  // suspends itself too.
  void note_forwarded();

 private:
  void handle_signal(int signal);
  void act_on(int signal);

  bool in_allocation_;
  Callbacks callbacks_;
  std::deque<SignalWatch> watches_;
  // Inside an allocation, signals are held here for a moment, so that duplicates from the scheduler
  // merge.
  std::set<int> held_;
  std::unique_ptr<SessionTimer> held_timer_;
  int early_signal_ = 0;
  bool is_interrupted_ = false;
  bool is_suspending_ = false;
  std::unique_ptr<SessionTimer> suspend_timer_;
};

}  // namespace rankd
