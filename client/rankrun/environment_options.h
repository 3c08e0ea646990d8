// Turns every launcher's options for variables and directories into the job's and its programs'.
#pragma once

#include <span>

#include "client/rankrun/option_table.h"
#include "lib/base/result.h"
#include "lib/os/environment.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// spec.apps must match `segments`, and spec.expand must be final. Gives the variables that decide
// things for the whole job: the caller's, under the settings that all programs share.
Result<Environment> apply_environment_options(std::span<const Segment> segments,
                                              const Environment& caller, StandIn stand_in,
                                              v1::JobSpec& spec);

}  // namespace rankd
