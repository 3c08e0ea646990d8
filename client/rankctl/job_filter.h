// Choosing jobs by what is known of them, and not by number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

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

  bool is_set() const { return name || user || !states.empty() || since || until; }
  Result<std::vector<v1::JobSummary>> apply(std::vector<v1::JobSummary> jobs, int64_t now_ns) const;
};

}  // namespace rankd
