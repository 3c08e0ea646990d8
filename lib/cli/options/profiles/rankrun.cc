// rankrun under its own name. It imitates no launcher, and obeys the variables of Open MPI, MPICH
// and Intel MPI alike.
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/starter_options.h"

namespace rankd {

constinit const LauncherProfile kRankrunProfile{
    // Otherwise srun's `-n 4 -c 2` would silently start two ranks.
    .refuses_two_sizes = true,
    .adjust_starter = apply_open_mpi_agent,
};

}  // namespace rankd
