// --detach: submits a job that outlives rankrun.
#pragma once

#include "lib/cli/options/invocation.h"
#include "lib/client/job_link.h"

namespace rankd {

// Submits the job, and writes its number to stdout, or the report that was asked for.
Result<> detach(Loop& loop, JobLink& link, const Invocation& run);

}  // namespace rankd
