// Selects jobs by their name, user, state, time or labels, instead of by number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

enum class TimeZone { kLocal, kUtc };

// Parses a time in the past, either as an age such as "2h" or as a date. A date is in `zone`,
// unless it ends in Z.
Result<int64_t> parse_time(const std::string& text, int64_t now_ns,
                           TimeZone zone = TimeZone::kLocal);

// The filter options as the user wrote them. An unset field matches every job.
struct JobFilter {
  // A pattern as in a shell, such as "sweep-*".
  std::optional<std::string> name;
  // A name or a uid.
  std::optional<std::string> user;
  // Words such as "waiting", and also "failed" and "succeeded".
  std::vector<std::string> states;
  // Bounds on the time of submission: a time ago such as "2h", or a date.
  std::optional<std::string> since;
  std::optional<std::string> until;
  // KEY=VALUE entries. A job must have all of them.
  std::vector<std::string> labels;
  std::optional<uint64_t> allocation;
  std::optional<uint64_t> sweep;

  bool is_set() const {
    return name || user || !states.empty() || since || until || !labels.empty() || allocation ||
           sweep;
  }
  Result<std::vector<v1::JobSummary>> apply(std::vector<v1::JobSummary> jobs, int64_t now_ns) const;
};

}  // namespace rankd
