// The variables by which a user says how many threads a rank runs.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/os/environment.h"

namespace rankd {

inline constexpr std::string_view kOpenMpThreads = "OMP_NUM_THREADS";

struct ThreadRequest {
  // 0 if no variable sets a number of threads.
  uint32_t count = 0;
  std::string_view variable;
};

bool is_thread_variable(std::string_view name);

// Finds the variable that asks for the most threads. A value that is not a count is ignored, as the
// threading libraries ignore it; the variables are the program's business.
ThreadRequest find_thread_request(const Environment& environment);

}  // namespace rankd
