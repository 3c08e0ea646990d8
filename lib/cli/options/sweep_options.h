#pragma once

#include "lib/cli/options/command_line.h"
#include "lib/cli/options/option_table.h"

namespace rankd {

// Call this once the spec is complete. It refuses options that cannot be combined with a sweep,
// retries or preloading, and applies a sweep's defaults.
Result<> complete_sweep_options(std::span<const Segment> segments, Invocation& run);

}  // namespace rankd
