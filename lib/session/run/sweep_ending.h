// The last step of a sweep: its exit code, its summary and its report.
#pragma once

#include <functional>
#include <string>

#include "lib/cli/options/invocation.h"
#include "lib/session/sweep/sweep_journal.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

struct SweepEnding {
  const Invocation& run;
  // Null without --journal.
  SweepJournal* journal = nullptr;
  // False for a sweep that was refused, whose tasks are not worth counting.
  bool has_begun = false;
  // Makes the HTML report.
  std::function<std::string()> page;
};

// Sets the outcome's exit code, syncs the journal and writes the report. Returns the text for
// stderr.
std::string end_sweep(const SweepEnding& ending, SweepOutcome& outcome);

}  // namespace rankd
