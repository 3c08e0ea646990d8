// What the end of a task's job means for the task.
#pragma once

#include <string>

#include "lib/model/job/job_record.h"

namespace rankd {

// The job's result, with the exit code that the task has. A task that was warned by a signal has
// not succeeded whatever its ranks returned, and one whose work was done before a stop has.
v1::JobResult judge_task(const JobRecord& job, v1::JobResult result);

// Whether the task has failed because of its hosts or the cluster: a host was lost or is going
// down, or the controller lost touch with rankrun.
bool is_blameless_failure(const JobRecord& job, const v1::JobResult& verdict);

// Why the task has not succeeded, in one sentence. Empty if it has, or if only output is missing.
std::string explain_verdict(const JobRecord& job, const v1::JobResult& verdict);

}  // namespace rankd
