#pragma once

#include <cstdint>

namespace rankd {

// Nanoseconds since boot. Setting the date does not move it.
int64_t monotonic_ns();

// Nanoseconds since the Unix epoch.
int64_t wall_ns();

}  // namespace rankd
