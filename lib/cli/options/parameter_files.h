// Finds the user's Open MPI, and reads its parameter files for what they say to its mpirun.
#pragma once

#include <vector>

#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option_table.h"

namespace rankd {

// The library does not know of --tune, so its files' lines become options, before all others.
Result<> expand_tune_files(const Environment& caller, std::vector<Segment>& segments);

// Reads the user's and the installation's mca-params.conf, and the files of -am. The library reads
// those itself, so only the variables that they export become options.
Result<LaunchVariables> read_parameter_files(const Environment& caller,
                                             std::vector<Segment>& segments);

// Whether the Open MPI on the caller's PATH is of release 5 or later.
bool has_open_mpi_5(const Environment& caller);

}  // namespace rankd
