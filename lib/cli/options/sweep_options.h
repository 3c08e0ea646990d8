#pragma once

#include "lib/cli/options/command_line.h"

namespace rankd {

// Once the spec is whole: refuses what does not go with a sweep, retries or preloading, and gives a
// sweep its own defaults.
Result<> complete_sweep_options(bool has_stdin_option, Invocation& run);

}  // namespace rankd
