// The middle of placement: deals each program's ranks to hosts, then seats and numbers them.
//
// These fail with kBusy when the job needs more room than the draft's hosts have, whether or not
// another job is the cause. The planner then tries the next Fallback.
#pragma once

#include "lib/placement/draft.h"

namespace rankd {

// By the programs' layouts. Returns whether a binding had to give way.
Result<bool> map_job(const v1::JobSpec& spec, Fallback fallback, Draft& draft);

// By Placement.ranks, which have CPUs.
Result<> place_exactly(const v1::JobSpec& spec, Draft& draft);

}  // namespace rankd
