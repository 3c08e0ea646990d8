// The preparation of a sweep: its items, its journal, its tasks' specs, and how many tasks fit.
#pragma once

#include <cstdint>

#include "lib/cli/options/invocation.h"
#include "lib/model/placement/planner.h"
#include "lib/session/sweep/sweep_journal.h"

namespace rankd {

// Each running task has a connection to rankd, which allows one user 1,024 connections.
inline constexpr uint32_t kMostParallelTasks = 1000;

// Reads the file of --each or the list of --array, and checks the output folders that the items
// give.
Result<Items> read_items(const Invocation& run);

// Opens the file of --journal. `run` and the items must outlive the journal.
Result<std::unique_ptr<SweepJournal>> open_journal(const Invocation& run, const Items& items,
                                                   TaskTable& tasks);

// The spec for the first attempt at a task.
v1::JobSpec spec_of_task(v1::JobSpec spec, const Items& items, uint32_t task);

// How many tasks fit beside each other on these idle nodes, up to kMostParallelTasks.
uint32_t count_fitting_tasks(v1::JobSpec spec, ClusterOffer offer);

// Lines for a dry run: how many tasks there are and run at once, and the first ones' commands.
std::string describe_sweep_plan(const Invocation& run, const Items& items, const v1::Plan& plan,
                                uint32_t fitting);

}  // namespace rankd
