// The value of --cpu-bind, in the grammar of HPE's PALS, part of which Intel MPI has too.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// Takes none, depth, numa, socket, core, thread, "list:CPUS:CPUS...", "mask:MASK,MASK..." or a
// depth itself, with or without "verbose," before it. `depth` is the CPUs that a rank is to have.
Result<> parse_cpu_bind(std::string_view text, uint32_t depth, v1::Layout& layout);

// Strips "verbose," from a value of --cpu-bind or --mem-bind. Returns "" for "verbose" alone.
std::string_view without_verbose(std::string_view text);

}  // namespace rankd
