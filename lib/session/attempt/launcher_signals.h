#pragma once

#include <csignal>
#include <deque>
#include <functional>
#include <set>

#include "lib/base/loop/loop.h"
#include "lib/client/slurm_signals.h"
#include "lib/session/attempt/session_clock.h"

namespace rankd {

// Whether it is one by which schedulers warn of a job's end. Ranks get it, and the job goes on.
inline bool is_warning_signal(int signal) {
  return signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGURG;
}

// The signals that rankrun gets, from its user or a scheduler, sorted into those that the ranks get
// too and those that stop the run.
class LauncherSignals {
 public:
  struct Callbacks {
    std::function<void(int signal)> forward;
    std::function<void(int signal)> interrupt;
    // Optional. It hears at once of a signal that ends the run or warns of its end. One of the two
    // above follows, perhaps a moment later.
    std::function<void(int signal)> on_warning;
  };

  // `slurm` may be null. Until listen(), a signal that ends or warns stops the loop.
  LauncherSignals(Loop& loop, SessionClock& clock, bool in_allocation, SlurmSignals* slurm);

  void listen(Callbacks callbacks) { callbacks_ = std::move(callbacks); }
  // The first signal that has stopped the loop, or 0.
  int early_signal() const { return early_signal_; }
  bool in_allocation() const { return in_allocation_; }
  // A forwarded signal has reached the controller. After SIGTSTP, rankrun then stops too.
  void note_forwarded();

 private:
  void handle_signal(int signal);
  void act_on(int signal);

  bool in_allocation_;
  Callbacks callbacks_;
  std::deque<SignalWatch> watches_;
  // Inside an allocation, the signals that schedulers send wait here for a moment.
  std::set<int> held_;
  std::unique_ptr<SessionTimer> held_timer_;
  int early_signal_ = 0;
  bool is_interrupted_ = false;
  bool is_suspending_ = false;
  std::unique_ptr<SessionTimer> suspend_timer_;
};

}  // namespace rankd
