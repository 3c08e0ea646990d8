#pragma once

#include <cstdint>

namespace rankd {

// Nanoseconds since boot. Setting the date does not move it.
int64_t monotonic_ns();

// Nanoseconds since the Unix epoch.
int64_t wall_ns();

// A clock that starts at the date and then never steps.
class SteadyDate {
 public:
  int64_t operator()() const { return monotonic_ns() + offset_ns_; }

 private:
  int64_t offset_ns_ = wall_ns() - monotonic_ns();
};

}  // namespace rankd
