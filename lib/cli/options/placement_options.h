// Turns the size, host and placement options of every launcher, their variables, and the
// scheduler's allocation into one request. It reads the files that they name.
#pragma once

#include <span>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option.h"
#include "lib/model/formats/login.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/placement/planner.h"  // named_hosts(), needs_gpus()
#include "rankd/v1/job.pb.h"

namespace rankd {

// `per_app` has the options of each of spec.apps; options that are not about placement are ignored.
// The first program's options apply to the whole job, except for its size and its --host.
// `variables` are the caller's, plus the job-wide settings, plus each --mca as OMPI_MCA_name.
// `allocation` is empty if there is none. Returns the users and ports that the host lists name.
Result<Logins> apply_placement_options(std::span<const std::vector<GivenOption>> per_app,
                                       const LaunchVariables& variables,
                                       SchedulerAllocation allocation,
                                       const LauncherProfile& profile, v1::JobSpec& spec);

}  // namespace rankd
