// What rankrun shows when it starts no job: a plan, or a refusal.
#pragma once

#include "lib/base/core/result.h"
#include "lib/report/placement_text.h"
#include "lib/session/run/sweep_plan.h"

namespace rankd {

// Checks every rank's command, and writes the plan in each form that the command line asks for.
Result<> show_dry_run(const Invocation& run, const v1::Plan& plan,
                      const TopologyLookup& topology_of);

// The same for a sweep, with the plan of its first task and the idle nodes.
Result<> show_sweep_dry_run(Invocation run, const Items& items, const v1::Plan& plan,
                            const ClusterOffer& offer, const TopologyLookup& topology_of);

// Plans and shows the job with every host as the idle machine in run.topology_file. It resolves and
// contacts none.
Result<> dry_run_on_topology(const Invocation& run);

// Writes the result's message to stderr, and a document for each report. Gives the exit code.
int end_without_job(const ReportRequest& reports, const v1::JobResult& result);
// The same for a launch that is refused.
int refuse(const ReportRequest& reports, const Error& error);

}  // namespace rankd
