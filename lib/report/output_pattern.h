// Hydra's patterns for the prefix of a line and for the name of an output file:
//
//   %r rank    %h host    %p the host's position    %g always 0    %t seconds since the start
//
// rankd adds %R, the rank with as many digits as the job's size, and %T, the local date and time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// The facts about a job that a pattern can use.
struct PatternFacts {
  PatternFacts() = default;
  PatternFacts(const v1::Plan& plan, int64_t start_time_ns);

  std::vector<std::string> hosts;
  // For each rank, an index into `hosts`.
  std::vector<uint32_t> node_of;
  int64_t start_ns = 0;
};

// Checks a user's pattern. Intel MPI's %t means our %T, so with `t_is_date` each %t is rewritten to
// %T.
Result<std::string> parse_output_pattern(std::string_view text, bool t_is_date);

// The pattern that stands for exactly this text.
std::string literal_pattern(std::string_view text);

// Fills the pattern in for the rank and the time of `chunk`. The pattern must have been checked.
std::string fill_pattern(std::string_view pattern, const PatternFacts& job,
                         const v1::Output& chunk);

}  // namespace rankd
