#pragma once

#include <cstdint>

namespace rankd {

// Nanoseconds since boot. Setting the date does not move it.
int64_t monotonic_ns();

// Nanoseconds since the Unix epoch.
int64_t wall_ns();

// Nanoseconds since the Unix epoch, as wall_ns() gives them, except that setting the system's date
// later does not move this clock.
class SteadyDate {
 public:
  int64_t operator()() const { return monotonic_ns() + offset_ns_; }

 private:
  int64_t offset_ns_ = wall_ns() - monotonic_ns();
};

}  // namespace rankd
