// A job's result as a pure function of its ranks' outcomes. docs/exit-status.md is the definition.
#pragma once

#include "rankd/v1/status.pb.h"

namespace rankd {

class JobRecord;

inline constexpr int kExitTimeout = 124;
// The runtime refused, failed or lost a rank.
inline constexpr int kExitRuntime = 125;
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

inline uint64_t grace_ms(const v1::Ending& ending) {
  return ending.has_grace_ms() ? ending.grace_ms() : 10'000;
}

// Whether a rank that ends this way stops the others, and so can be the job's cause.
bool stops_job(v1::Outcome outcome, int code, const v1::Ending& ending);

// The outcomes that the other ranks survive under keep_going.
bool is_death(v1::Outcome outcome);

// Once any rank has connected, such an end leaves the others waiting for ever.
bool never_connected(const v1::RankEnd& end);

// The exit code that a rank's end stands for.
int code_of_rank(const v1::RankEnd& end, v1::Outcome outcome);

int code_of_timeout(v1::FailureCodes codes);

// Every rank of the job must have ended, unless it was never planned.
v1::JobResult aggregate(const JobRecord& job);

}  // namespace rankd
