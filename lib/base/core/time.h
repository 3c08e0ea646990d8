// Times are nanoseconds in an int64_t, as they are on the wire.
#pragma once

#include <cstdint>

namespace rankd {

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1000 * kMillisecond;
inline constexpr int64_t kNever = INT64_MAX;

}  // namespace rankd
