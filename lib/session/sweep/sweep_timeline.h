// The timelines of a sweep's page, as HTML. Each is empty if it has no task to draw.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lib/report/placement_text.h"
#include "lib/session/sweep/attempt_log.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

// This run's attempts, with a lane for each core that they have held.
std::string draw_attempts(const SweepOutcome& sweep, const AttemptLog& log,
                          const TopologyLookup& topology_of);

// The tasks that the journal has from earlier runs. A journal has hosts and times, but no cores.
std::string draw_earlier_tasks(const SweepOutcome& sweep, std::span<const uint32_t> tasks);

}  // namespace rankd
