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

// Notices the signals that a scheduler sends to every process of a job, the shepherd and the ranks
// alike. rankrun hears of the same signal and passes it on, and the ranks must not get it twice.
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

  // Whether the ranks have had this signal from outside, at about the time that rankrun's copy was
  // sent or since. It says so once for each time.
  bool take(int signal, int64_t sent_ns = kNever) {
    const auto seen = seen_.extract(signal);
    return seen && std::min(sent_ns, monotonic_ns()) - seen.mapped() < kSameEvent;
  }
  // Call it when the ranks start, since they have had none of the signals so far.
  void forget() { seen_.clear(); }

 private:
  // Long enough for daemons that the same signal has ended to start again.
  static constexpr int64_t kSameEvent = 3 * kSecond;

  std::deque<SignalWatch> watches_;
  std::map<int, int64_t> seen_;
};

}  // namespace rankd
