// Time limits, as people write them for launchers and schedulers.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Parses seconds ("1.5"), numbers with the units ms, s, m, h and d ("10m", "1h30m"), or
// [[DAYS-]HOURS:]MINUTES:SECONDS. Returns milliseconds. Only a duration of exactly zero gives 0.
Result<uint64_t> parse_duration_ms(std::string_view text);

}  // namespace rankd
