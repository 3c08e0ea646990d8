#pragma once

#include <cstdint>
#include <optional>

namespace rankd {

// The limits that a site sets for one user or one group. An unset field means no limit.
struct Limits {
  std::optional<int64_t> cores;
  std::optional<int64_t> gpus;
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> running_jobs;
  std::optional<int64_t> waiting_jobs;
  // The longest that any one job may run.
  std::optional<int64_t> time_seconds;

  bool operator==(const Limits&) const = default;
};

}  // namespace rankd
