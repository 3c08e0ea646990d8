#pragma once

#include <algorithm>

#include "rankd/v1/requests.pb.h"

namespace rankd {

// Adds later usage to a user's sums. The sums also take the day and the user's name from `more`.
inline void add_usage(const v1::DailyUsage& more, v1::DailyUsage& sums) {
  sums.set_day_ns(more.day_ns());
  sums.set_uid(more.uid());
  sums.set_user(more.user());
  sums.set_jobs(sums.jobs() + more.jobs());
  sums.set_failed_jobs(sums.failed_jobs() + more.failed_jobs());
  sums.set_core_ms(sums.core_ms() + more.core_ms());
  sums.set_gpu_ms(sums.gpu_ms() + more.gpu_ms());
  sums.set_cpu_ms(sums.cpu_ms() + more.cpu_ms());
  sums.set_peak_memory_bytes(std::max(sums.peak_memory_bytes(), more.peak_memory_bytes()));
}

}  // namespace rankd
