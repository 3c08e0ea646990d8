// Chooses the command that starts daemons on other hosts, and how those daemons reach each other,
// from every launcher's options and variables.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/cli/options/invocation.h"
#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option_table.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Returns one of: a command; kDefaultStarter followed by extra arguments for the default starter;
// or an empty list for the default starter as it is.
Result<std::vector<std::string>> choose_starter(std::span<const Segment> segments,
                                                const LaunchVariables& variables,
                                                const LauncherProfile& profile);

// Fills in `run.access`.
Result<> choose_host_access(std::span<const Segment> segments, const LaunchVariables& variables,
                            Invocation& run);

// Applies Open MPI's parameters for its ssh agent: the agent itself if `command` is empty, and the
// agent's further arguments.
Result<> apply_open_mpi_agent(const LaunchVariables& variables, std::vector<std::string>& command);

// Refuses a -launcher or an -rmk with which Hydra would run the ranks on other hosts than rankrun
// would.
Result<> check_hydra_choices(std::span<const Segment> segments, const Environment& caller,
                             const v1::JobSpec& spec);

}  // namespace rankd
