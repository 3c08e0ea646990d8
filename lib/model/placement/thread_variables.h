// The variables by which a user says how many threads a rank runs.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/os/environment.h"

namespace rankd {

inline constexpr std::string_view kOpenMpThreads = "OMP_NUM_THREADS";

struct ThreadRequest {
  // 0 if no variable asks for any.
  uint32_t count = 0;
  std::string_view variable;
};

bool is_thread_variable(std::string_view name);

// The variable that asks for the most threads. A value that is no count is ignored, as the
// libraries ignore it: the variables belong to the program.
ThreadRequest find_thread_request(const Environment& environment);

}  // namespace rankd
