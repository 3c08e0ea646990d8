// --dry-run of a sweep: how many tasks are left, how many fit at once, and the first ones'
// commands.
#pragma once

#include "lib/session/run/task_room.h"

namespace rankd {

// A task's job, planned and not started.
struct PlannedTask {
  v1::JobSpec spec;
  v1::Plan plan;
};

// Writes the lines about the whole sweep, and a CSV report if one is asked for. Returns the first
// task that is left, or else the sweep's own spec. `idle` has the cluster's nodes.
Result<PlannedTask> show_sweep_dry_run(const Invocation& run, const PreparedSweep& sweep,
                                       const TaskPlanner& plan, const ClusterOffer& idle);

}  // namespace rankd
