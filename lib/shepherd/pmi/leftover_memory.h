#pragma once

#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// Removes the files in /dev/shm that MPICH and Intel MPI leave when a job ends without
// MPI_Finalize. Call it once the last rank on this node has ended.
void remove_leftover_memory(WireupEngine& engine);

}  // namespace rankd
