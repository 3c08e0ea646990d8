#pragma once

#include <cstdint>
#include <optional>

namespace rankd {

// What a site allows one user, or one group. What is unset has no limit.
struct Limits {
  std::optional<int64_t> cores;
  std::optional<int64_t> gpus;
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> running_jobs;
  std::optional<int64_t> waiting_jobs;
  // For each job.
  std::optional<int64_t> time_seconds;

  bool operator==(const Limits&) const = default;
};

}  // namespace rankd
