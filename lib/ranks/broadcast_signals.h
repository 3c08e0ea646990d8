#pragma once

#include <chrono>
#include <csignal>
#include <deque>
#include <map>

#include "lib/loop/loop.h"

namespace rankd {

// Notices the signals that a scheduler sends to every process of a job, the shepherd and the ranks
// alike. rankrun hears of the same signal and passes it on, and the ranks must not get it twice.
class BroadcastSignals {
 public:
  explicit BroadcastSignals(Loop& loop) {
    for (const int signal : {SIGTERM, SIGUSR1, SIGUSR2}) {
      watches_.emplace_back(loop, signal, [this, signal] { seen_[signal] = Clock::now(); });
    }
  }

  // Whether the ranks have just had this signal from outside. It says so once for each time.
  bool take(int signal) {
    const auto seen = seen_.extract(signal);
    return seen && Clock::now() - seen.mapped() < kSameEvent;
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Long enough for daemons that the same signal has ended to start again.
  static constexpr std::chrono::seconds kSameEvent{3};

  std::deque<SignalWatch> watches_;
  std::map<int, Clock::time_point> seen_;
};

}  // namespace rankd
