// What rankrun says when a task ends, and the last step of a sweep: its exit code, its summary and
// its report.
#pragma once

#include <functional>
#include <string>

#include "lib/cli/options/invocation.h"
#include "lib/session/attempt/job_attempt.h"
#include "lib/session/sweep/sweep_journal.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

// The lines for stderr. `result` is that of judge_task(), and `what_next` ends the sentence about a
// failure.
std::string describe_attempt_end(const Invocation& run, const Items& items,
                                 const JobAttempt& attempt, const v1::JobResult& result,
                                 std::string_view what_next);

struct SweepEnding {
  const Invocation& run;
  // Null without --journal.
  SweepJournal* journal = nullptr;
  // False for a sweep that was refused, whose tasks are not worth counting.
  bool has_begun = false;
  // False also for a sweep that was stopped while its first task waited.
  bool has_started_a_task = false;
  // Makes the HTML report.
  std::function<std::string()> page;
};

// Sets the outcome's exit code, syncs the journal and writes the report. Returns the text for
// stderr.
std::string end_sweep(const SweepEnding& ending, SweepOutcome& outcome);

}  // namespace rankd
