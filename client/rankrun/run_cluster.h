// The cluster on which a run's jobs go, whichever kind it is.
#pragma once

#include <memory>

#include "client/rankrun/run_mode.h"
#include "lib/client/job_link.h"
#include "lib/client/own_daemons.h"
#include "lib/client/slurm_signals.h"
#include "lib/client/topologies.h"
#include "lib/session/attempt/verbose_log.h"

namespace rankd {

// Destroying it ends the jobs of its link, and then the daemons that were started for the run.
struct RunCluster {
  // Null unless the run has started daemons of its own.
  std::unique_ptr<OwnDaemons> daemons;
  std::unique_ptr<JobLink> link;
  // The nodes' hardware, and the nodes as if they were idle. Empty unless the run needs them.
  Topologies topologies;
  ClusterOffer idle;
};

// Connects to the standing cluster, or else starts daemons on the job's hosts, or else starts a
// controller and a node in this process. It runs the loop meanwhile. `slurm` may be null.
Result<RunCluster> open_cluster(Loop& loop, const Invocation& run, const RunMode& mode,
                                const Environment& environment, SlurmSignals* slurm,
                                VerboseLog& verbose);

// Asks the controller where the job would run, and starts nothing. It runs the loop meanwhile.
Result<v1::Plan> plan_on_cluster(Loop& loop, const RunCluster& cluster, uint64_t allocation,
                                 const v1::JobSpec& spec);

}  // namespace rankd
