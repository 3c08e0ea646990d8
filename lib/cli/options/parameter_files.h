// Finds the user's Open MPI, and reads the settings in its parameter files that concern mpirun.
#pragma once

#include <vector>

#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option_table.h"

namespace rankd {

// Turns the lines of --tune's files into options, placed before all others. The MPI library does
// not read these files itself.
Result<> expand_tune_files(const Environment& caller, std::vector<Segment>& segments);

// Reads the user's and the installation's mca-params.conf, and the files of -am. The MPI library
// reads these files itself, so only the variables that they export become options.
Result<LaunchVariables> read_parameter_files(const Environment& caller,
                                             std::vector<Segment>& segments);

// Whether the Open MPI on the caller's PATH is of release 5 or later.
bool has_open_mpi_5(const Environment& caller);

}  // namespace rankd
