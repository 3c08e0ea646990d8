// Choosing jobs by what is known of them, and not by number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

enum class TimeZone { kLocal, kUtc };

// Takes a time ago, such as "2h", or a date. That is in `zone`, unless it ends in Z.
Result<int64_t> parse_time(const std::string& text, int64_t now_ns,
                           TimeZone zone = TimeZone::kLocal);

// As the user has written it. What is unset lets every job pass.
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
  // KEY=VALUE, of which a job has all.
  std::vector<std::string> labels;
  std::optional<uint64_t> allocation;

  bool is_set() const {
    return name || user || !states.empty() || since || until || !labels.empty() || allocation;
  }
  Result<std::vector<v1::JobSummary>> apply(std::vector<v1::JobSummary> jobs, int64_t now_ns) const;
};

}  // namespace rankd
