#include "daemon/unwind/python_layout.h"

#include <algorithm>
#include <array>

namespace rankd {
namespace {

// The numbers are offsetof() in each release's own headers.
constexpr auto kLayouts = std::to_array<PythonLayout>({
    {9, 32, 0, 8, 8, 176, 0, 24, {}, 24, 32, 104, 0, 104, 112, 40, 120, 0},
    {10, 32, 0, 8, 8, 176, 0, 24, {}, 24, 32, 96, 0, 104, 112, 40, 120, 0},
    {11, 40, 0, 16, 8, 152, 160, 56, 8, 48, 32, 56, 69, 112, 120, 72, 136, 184},
    {12, 40, 0, 72, 8, 136, 144, 56, 0, 8, 0, 56, 70, 112, 120, 68, 136, 192},
    // These rows say where each offset stands in _Py_DebugOffsets.
    {13, 40, 64, 72, 168, 192, 200, 184, {}, 232, 240, 248, 264, 280, 288, 312, 304, 344},
    {14, 40, 64, 72, 192, 216, 224, 208, {}, 256, 264, 272, 288, 320, 328, 352, 344, 384},
});

constexpr uint64_t kFreeThreadedFlag = 16;

}  // namespace

Result<PythonLayout> find_python_layout(uint32_t minor,
                                        const std::function<uint64_t(uint64_t)>& runtime_word) {
  const auto* known = std::ranges::find(kLayouts, minor, &PythonLayout::minor);
  if (known == kLayouts.end()) return fail("rankd does not know CPython 3.{}", minor);
  PythonLayout layout = *known;
  if (minor < 13) return layout;
  if (runtime_word(kFreeThreadedFlag) != 0)
    return fail("rankd does not know the free-threaded build of CPython 3.{}", minor);
  for (uint64_t* offset :
       {&layout.runtime_interpreters, &layout.interpreter_next, &layout.interpreter_threads,
        &layout.thread_next, &layout.thread_id, &layout.thread_native_id, &layout.thread_frame,
        &layout.frame_previous, &layout.frame_code, &layout.frame_instruction, &layout.frame_owner,
        &layout.code_file, &layout.code_name, &layout.code_first_line, &layout.code_line_table,
        &layout.code_instructions}) {
    *offset = runtime_word(*offset);
  }
  return layout;
}

}  // namespace rankd
