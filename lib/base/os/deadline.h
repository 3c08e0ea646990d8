#pragma once

#include <poll.h>

#include <algorithm>
#include <cstdint>

#include "lib/base/core/backoff.h"
#include "lib/base/os/clock.h"

namespace rankd {

// A time limit for blocking code. back_off() paces a loop that must poll because there is no event
// to wait for.
class Deadline {
 public:
  explicit Deadline(int64_t limit_ms) : deadline_ms_(now_ms() + limit_ms) {}

  int remaining_ms() const {
    return static_cast<int>(std::max<int64_t>(0, deadline_ms_ - now_ms()));
  }

  // Sleeps before the caller's next try, twice as long as the last time and at most 0.1 s. Returns
  // false without sleeping once the deadline has passed.
  bool back_off() {
    if (remaining_ms() == 0) return false;
    poll(nullptr, 0, std::min(static_cast<int>(pauses_.next().count()), remaining_ms()));
    return true;
  }

 private:
  static int64_t now_ms() { return monotonic_ns() / 1'000'000; }

  int64_t deadline_ms_;
  Backoff pauses_{Backoff::Pause(1), Backoff::Pause(100)};
};

}  // namespace rankd
