// Sums up a job that has ended, for the site's records.
#pragma once

#include <string>

#include "lib/controller/logic/job_table.h"

namespace rankd {

// "succeeded", "failed", "timeout", "cancelled", "abandoned", "runtime_error" or "unknown".
const char* result_word(const v1::JobResult& result);

// Why the job did not succeed, in a few words. Empty for a job that succeeded.
std::string describe_cause(const v1::JobResult& result);

JobAccount make_account(const Job& job, const v1::JobSummary& summary, JobTable& jobs,
                        NodeTable& nodes);

}  // namespace rankd
