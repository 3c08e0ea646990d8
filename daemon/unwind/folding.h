// Which of a stack's frames a user wants to see. Without the others, ranks that wait in the same
// MPI call have the same stack.
#pragma once

#include <vector>

#include "daemon/unwind/symbols.h"

namespace rankd {

enum class Detail { kSymbols, kSource };

// `calls` are outermost first. Unless `all_frames`, it leaves out what is outside main and inside
// an MPI call. Of a very deep stack it keeps the two ends.
v1::Stack describe_stack(std::vector<CodePlace*> calls, bool all_frames, Detail detail);

}  // namespace rankd
