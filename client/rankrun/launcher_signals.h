#pragma once

#include <deque>
#include <functional>
#include <set>

#include "lib/cluster/slurm_signals.h"
#include "lib/loop/loop.h"

namespace rankd {

// The signals that rankrun gets, from its user or a scheduler, sorted into those that the ranks get
// too and those that stop the run.
class LauncherSignals {
 public:
  struct Callbacks {
    std::function<void(int signal)> forward;
    std::function<void(int signal)> interrupt;
  };

  // `slurm` may be null.
  LauncherSignals(Loop& loop, bool in_allocation, SlurmSignals* slurm, Callbacks callbacks);

  // A forwarded signal has reached the controller. After SIGTSTP, rankrun then stops too.
  void note_forwarded();

 private:
  void take(int signal);
  void act_on(int signal);

  bool in_allocation_;
  Callbacks callbacks_;
  std::deque<SignalWatch> watches_;
  // Inside an allocation, the signals that schedulers send wait here for a moment.
  std::set<int> held_;
  Timer held_timer_;
  bool is_interrupted_ = false;
  bool is_suspending_ = false;
  Timer suspend_timer_;
};

}  // namespace rankd
