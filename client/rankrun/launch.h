#pragma once

#include "lib/base/os/environment.h"
#include "lib/cli/options/invocation.h"

namespace rankd {

// Runs the job, or plans it, on the cluster or on this host, and exits with rankrun's code.
[[noreturn]] void launch(Invocation run, const Environment& environment);

}  // namespace rankd
