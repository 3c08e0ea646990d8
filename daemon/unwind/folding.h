// Trims a stack to the frames that a user wants to see. Once the other frames are gone, ranks that
// wait in the same MPI call have the same stack.
#pragma once

#include <vector>

#include "daemon/unwind/python_stacks.h"
#include "daemon/unwind/symbols.h"

namespace rankd {

enum class Detail { kSymbols, kSource };

// Builds a stack from `calls`, which are outermost first. Unless `all_frames` is set, frames
// outside main and inside an MPI call are left out. Of a very deep stack, only the two ends are
// kept. Python's calls take the place of the interpreter's, and of all else up to its innermost
// one.
v1::Stack describe_stack(std::vector<CodePlace*> calls, const PythonCalls& python, bool all_frames,
                         Detail detail);

}  // namespace rankd
