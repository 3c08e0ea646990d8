// What --env-preset changes in a request, beyond the variables that the nodes set for each rank.
#pragma once

#include "lib/base/os/environment.h"
#include "lib/cli/options/invocation.h"

namespace rankd {

// Call this once the placement options have been read. `variables` are those of the ranks.
void complete_for_preset(const Environment& variables, Invocation& run);

}  // namespace rankd
