// Intel MPI's I_MPI_PIN variables.
#pragma once

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// Applies the I_MPI_PIN variables to the layout's pinning and excluded CPUs. The pinning stays
// unchanged if no variable concerns it.
Result<> read_intel_pinning(const Environment& environment, v1::Layout& layout);

// Translates a value of -binding, such as "pin=yes;domain=socket;order=scatter", into the
// equivalent I_MPI_PIN variables.
Result<Environment> parse_intel_binding(std::string_view text);

}  // namespace rankd
