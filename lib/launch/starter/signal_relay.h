// `rankctl relay-signals`. Slurm sends the signals of `scancel --signal` and `sbatch --signal` to a
// job's steps, and not to its batch script, where rankrun usually is. So rankrun keeps a small step
// that reports those signals to rankrun. lib/client/job_daemons.h says how the two talk.
#pragma once

#include "lib/base/core/result.h"

namespace rankd {

// Replaces this process with the srun that starts the step. Returns only on failure.
Result<> start_relay_step();

// The step's own work. Returns when stdin ends, or once it has reported SIGTERM.
Result<> relay_signals();

}  // namespace rankd
