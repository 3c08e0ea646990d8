// Decides from the result of a task's job whether the task has succeeded.
#pragma once

#include <string>

#include "lib/model/job/job_record.h"
#include "lib/session/sweep/task_table.h"

namespace rankd {

// Returns the job's result with the task's exit code. A task that was warned by a signal has not
// succeeded, whatever its ranks returned. A task that finished its work before a stop has
// succeeded.
v1::JobResult judge_task(const JobRecord& job, v1::JobResult result);

// Whether the task has failed because of its hosts or the cluster: a host was lost or is going
// down, the controller lost touch with rankrun, or the time limit ran out on a late start.
bool is_blameless_failure(const JobRecord& job, const v1::JobResult& verdict);

// Adds the CPU time and memory of the job's ranks, and of the ranks that they have spawned.
void add_usage(const JobRecord& job, TaskRecord& record);

// Says in one sentence why the task has not succeeded. Empty if it has succeeded, or if only output
// is missing.
std::string explain_verdict(const JobRecord& job, const v1::JobResult& verdict);

}  // namespace rankd
