// The middle of placement: deals each program's ranks to hosts, then maps and numbers them.
//
// These fail with kBusy when the job needs more room than the plan's hosts have, whether or not
// another job is the cause. The planner then tries the next Fallback.
#pragma once

#include "lib/model/placement/plan_builder.h"

namespace rankd {

// Places the ranks as the programs' layouts say. Returns true if ranks had to be left unbound to
// make the job fit.
Result<bool> map_job(const v1::JobSpec& spec, Fallback fallback, PlanBuilder& builder);

// Places each rank on the host and the CPUs that Placement.ranks gives it.
Result<> place_exactly(const v1::JobSpec& spec, PlanBuilder& builder);

}  // namespace rankd
