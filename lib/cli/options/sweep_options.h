#pragma once

#include "lib/cli/options/command_line.h"

namespace rankd {

// Call this once the spec is complete. It refuses options that cannot be combined with a sweep,
// retries or preloading, and applies a sweep's defaults.
Result<> complete_sweep_options(bool has_stdin_option, Invocation& run);

}  // namespace rankd
