// --dry-run: plans the job, checks every rank's command, and shows the plan in each form that the
// command line asks for.
#pragma once

#include "client/rankrun/preparation.h"
#include "client/rankrun/run_cluster.h"

namespace rankd {

// Has the cluster's controller make the plan. `sweep` is null for a single job.
Result<> dry_run_on_cluster(Loop& loop, const Invocation& run, const RunCluster& cluster,
                            const PreparedSweep* sweep);

// Plans as if every host were the idle machine in run.topology_file. No host is resolved or
// contacted.
Result<> dry_run_on_topology(Invocation run);

}  // namespace rankd
