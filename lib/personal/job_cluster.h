// `rankctl serve-job`: a personal cluster in a temporary folder, which lasts as long as the rankrun
// that asked for it. lib/cluster/job_daemons.h says how the two talk.
#pragma once

#include "lib/personal/personal_cluster.h"

namespace rankd {

// With `verbose`, rankrun is told of each command that is run. Returns false if rankrun was told of
// a failure.
bool serve_job(const ClusterShape& shape, bool verbose);

}  // namespace rankd
