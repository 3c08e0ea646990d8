// What a run has been granted: a scheduler's allocation, or the rank that it runs inside.
#pragma once

#include "lib/cli/options/command_line.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {

// Reads the grant, and records in run.spec.placement how it is to be used. `inherited` has the
// caller's variables; any that describe the whole grant, and would be wrong for one rank, are
// removed from it. `chosen` has the variables that options set for the whole job.
Result<SchedulerAllocation> read_grant(const Environment& chosen, Environment& inherited,
                                       Invocation& run);

}  // namespace rankd
