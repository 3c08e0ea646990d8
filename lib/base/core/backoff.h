#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace rankd {

// Gives the pauses between retries of an operation that keeps failing. Each pause is twice the
// previous one, up to `longest`.
class Backoff {
 public:
  using Pause = std::chrono::milliseconds;

  Backoff(Pause first, Pause longest) : first_(first), longest_(longest), next_(first) {}

  Pause next() { return std::exchange(next_, std::min(2 * next_, longest_)); }
  // Returns between half and one and a half times next(), to spread out retries that many hosts
  // would make at the same moment. The clock's low digits serve as the random number.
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
