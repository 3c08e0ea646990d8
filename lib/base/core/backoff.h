#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace rankd {

// The pauses between the attempts at something that keeps failing. Each is twice the one before, up
// to the longest.
class Backoff {
 public:
  using Pause = std::chrono::milliseconds;

  Backoff(Pause first, Pause longest) : first_(first), longest_(longest), next_(first) {}

  Pause next() { return std::exchange(next_, std::min(2 * next_, longest_)); }
  // From half to one and a half times next(), for attempts that many hosts make at the same moment.
  // The low digits of the clock differ enough between them.
  Pause next_with_jitter() {
    const Pause pause = next();
    const int64_t noise = std::chrono::steady_clock::now().time_since_epoch().count() / 1000;
    return pause / 2 + Pause(noise % pause.count());
  }
  bool has_reached_longest() const { return next_ == longest_; }
  // Call this after a success.
  void reset() { next_ = first_; }

 private:
  Pause first_;
  Pause longest_;
  Pause next_;
};

}  // namespace rankd
