// Intel MPI's I_MPI_PIN variables.
#pragma once

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// Sets the layout's pinning, if the variables say anything of it, and its excluded CPUs.
Result<> read_intel_pinning(const Environment& environment, v1::Layout& layout);

// The I_MPI_PIN variables that mean the same as -binding "pin=yes;domain=socket;order=scatter".
Result<Environment> parse_intel_binding(std::string_view text);

}  // namespace rankd
