// Where each release of CPython keeps what a stack is read from, on a 64-bit machine. The path is
// runtime, interpreter, thread state, frame, code object, line table.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "lib/base/core/result.h"

namespace rankd {

// Offsets in bytes, named for their structure and member.
struct PythonLayout {
  // Such as 12 for CPython 3.12.
  uint32_t minor = 0;
  uint64_t runtime_interpreters = 0;
  uint64_t interpreter_next = 0;
  uint64_t interpreter_threads = 0;
  uint64_t thread_next = 0;
  // The pthread_t, and the kernel's id. The second is 0 before 3.11, which lacks it.
  uint64_t thread_id = 0;
  uint64_t thread_native_id = 0;
  uint64_t thread_frame = 0;
  // In 3.11 and 3.12, `thread_frame` leads to a _PyCFrame, which has the frame at this offset.
  std::optional<uint64_t> cframe_frame;
  uint64_t frame_previous = 0;
  uint64_t frame_code = 0;
  // An index before 3.11, and then a pointer into the code object.
  uint64_t frame_instruction = 0;
  uint64_t frame_owner = 0;
  uint64_t code_file = 0;
  uint64_t code_name = 0;
  uint64_t code_first_line = 0;
  uint64_t code_line_table = 0;
  uint64_t code_instructions = 0;
};

// From 3.13 on, the runtime begins with a table of such offsets. `runtime_word` reads the 8 bytes
// at an offset in the runtime. Fails for a release or a kind of build that is not known.
Result<PythonLayout> find_python_layout(uint32_t minor,
                                        const std::function<uint64_t(uint64_t)>& runtime_word);

}  // namespace rankd
