// A job's result as a pure function of its ranks' outcomes. docs/reference/exit-status.md is the
// definition.
#pragma once

#include <string_view>

#include "rankd/v1/status.pb.h"

namespace rankd {

class JobRecord;

inline constexpr int kExitTimeout = 124;
// The runtime refused, failed or lost a rank.
inline constexpr int kExitRuntime = 125;
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

// The message of the order that stops the jobs which cannot go on after a restore.
inline constexpr const char* kStoppedByRestore =
    "the controller's store was restored from a backup";

inline uint64_t grace_ms(const v1::Ending& ending) {
  return ending.has_grace_ms() ? ending.grace_ms() : 10'000;
}

// Whether a rank that ends this way stops the others, and so can be the job's cause.
bool stops_job(v1::Outcome outcome, int code, const v1::Ending& ending);

// The outcomes that the other ranks survive under keep_going.
bool is_death(v1::Outcome outcome);

// Whether the rank exited without connecting to PMIx or PMI. Any rank that has connected would wait
// for such a rank for ever.
bool never_connected(const v1::RankEnd& end);

// Whether an abort is of the kind that Open MPI 5 makes by itself, when a peer's connection closes.
bool is_abort_for_lost_peer(int code, std::string_view message);

// The exit code that a rank's end stands for.
int code_of_rank(const v1::RankEnd& end, v1::Outcome outcome);

// Combines the exit code `chosen` so far with the next rank's code, as the policy says.
int combine_codes(v1::ExitPolicy policy, int chosen, int code);

int code_of_timeout(v1::FailureCodes codes);

// Works out the job's exit code, its cause and its histogram. Every rank must have ended, unless
// the job was never planned.
v1::JobResult aggregate(const JobRecord& job);

}  // namespace rankd
