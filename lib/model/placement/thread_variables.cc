#include "lib/model/placement/thread_variables.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"

namespace rankd {
namespace {

constexpr std::string_view kJuliaThreads = "JULIA_NUM_THREADS";
constexpr auto kThreadVariables = std::to_array<std::string_view>(
    {kOpenMpThreads, "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", kJuliaThreads});

// To OpenMP, "4,2" nests teams, which makes 8 threads. To Julia it is two pools, which make 6.
uint32_t count_threads(std::string_view name, std::string_view value) {
  const bool adds = name == kJuliaThreads;
  uint64_t threads = adds ? 0 : 1;
  for (const std::string_view part : split(value, ',')) {
    const uint64_t count = parse_number<uint32_t>(trim(part)).value_or(0);
    threads = std::min<uint64_t>(adds ? threads + count : threads * count, kMaxHardwareNumber);
  }
  return static_cast<uint32_t>(threads);
}

}  // namespace

bool is_thread_variable(std::string_view name) {
  return std::ranges::count(kThreadVariables, name) > 0;
}

ThreadRequest find_thread_request(const Environment& environment) {
  ThreadRequest most;
  for (const std::string_view name : kThreadVariables) {
    const uint32_t count = count_threads(name, environment.get(name).value_or(""));
    if (count > most.count) most = {count, name};
  }
  return most;
}

}  // namespace rankd
