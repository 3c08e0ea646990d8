#pragma once

#include <cstdint>

namespace rankd {

// Nanoseconds since boot. Setting the system's date does not affect this clock.
int64_t monotonic_ns();

// Nanoseconds since the Unix epoch.
int64_t wall_ns();

// A clock that gives nanoseconds since the Unix epoch and never jumps. It reads the date once, when
// it is constructed, and advances with the monotonic clock from then on.
class SteadyDate {
 public:
  int64_t operator()() const { return monotonic_ns() + offset_ns_; }

 private:
  int64_t offset_ns_ = wall_ns() - monotonic_ns();
};

}  // namespace rankd
