#pragma once

#include <cstdint>
#include <functional>

#include "lib/cli/options/invocation.h"
#include "lib/client/job_link.h"
#include "lib/report/placement_text.h"
#include "lib/session/attempt/launcher_signals.h"
#include "lib/session/attempt/session_clock.h"
#include "lib/session/attempt/verbose_log.h"

namespace rankd {

// Everything that launch() sets up for a session. All of it lives until the session is done.
struct RunContext {
  Loop& loop;
  SessionClock& clock;
  // The session opens a link of its own from this one for each job.
  JobLink& cluster;
  const Invocation& run;
  // The job that rankrun is a rank of, or 0.
  uint64_t parent = 0;
  TopologyLookup topology_of;
  VerboseLog& verbose;
  LauncherSignals& signals;
  // Called when the session has its exit code and has written all of its output. It may be called
  // more than once.
  std::function<void()> on_done;
};

}  // namespace rankd
