// Finds and reads Open MPI's parameter files, for what they say to its mpirun.
#pragma once

#include <vector>

#include "client/rankrun/launch_variables.h"
#include "client/rankrun/option_table.h"

namespace rankd {

// The library does not know of --tune, so its files' lines become options, before all others.
Result<> expand_tune_files(const Environment& caller, std::vector<Segment>& segments);

// Reads the user's and the installation's mca-params.conf, and the files of -am. The library reads
// those itself, so only the variables that they export become options.
Result<LaunchVariables> read_parameter_files(const Environment& caller,
                                             std::vector<Segment>& segments);

}  // namespace rankd
