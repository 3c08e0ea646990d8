#pragma once

#include <algorithm>
#include <csignal>
#include <deque>
#include <functional>
#include <map>

#include "lib/base/core/time.h"
#include "lib/base/loop/loop.h"
#include "lib/base/os/clock.h"

namespace rankd {

// Records the signals that a scheduler sends to every process of a job, the shepherd and the ranks
// alike. rankrun receives the same signal and forwards it, and the ranks must not get it twice. Use
// it only on the loop's thread.
class BroadcastSignals {
 public:
  BroadcastSignals(Loop& loop, const std::function<void(int signal)>& on_signal) {
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGURG}) {
      watches_.emplace_back(loop, signal, [this, signal, on_signal] {
        seen_[signal] = monotonic_ns();
        on_signal(signal);
      });
    }
  }

  // Whether the scheduler has already delivered this signal to the ranks, shortly before rankrun
  // forwarded it at `sent_ns` or since. Each delivery is reported only once.
  bool consume(int signal, int64_t sent_ns = kNever) {
    const auto seen = seen_.extract(signal);
    return seen && std::min(sent_ns, monotonic_ns()) - seen.mapped() < kSameEvent;
  }
  // Call this when the ranks start, since they have received none of the earlier signals.
  void forget() { seen_.clear(); }

 private:
  // How far apart the two copies of a signal may be. It allows for daemons that the signal has
  // killed to start again.
  static constexpr int64_t kSameEvent = 3 * kSecond;

  std::deque<SignalWatch> watches_;
  std::map<int, int64_t> seen_;
};

}  // namespace rankd
