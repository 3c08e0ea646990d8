// A sweep's report as one self-contained HTML page with no script. Its size is bounded, whatever
// the number of tasks, hosts and failures.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lib/report/placement_text.h"
#include "lib/session/sweep/attempt_log.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

// What the user has asked of a sweep.
struct SweepCommand {
  // The spec with its placeholders.
  const v1::JobSpec& spec;
  // The options that name the items and the journal, as words of a command line.
  std::vector<std::string> options;
  std::function<v1::JobSpec(uint32_t task)> spec_of_task;
};

std::string html_of_sweep(const SweepCommand& command, const SweepOutcome& sweep,
                          const AttemptLog& log, const TopologyLookup& topology_of);

}  // namespace rankd
