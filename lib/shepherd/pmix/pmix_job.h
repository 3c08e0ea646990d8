#pragma once

#include <string>
#include <vector>

#include "lib/shepherd/pmix/pmix_info.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Builds the PMIx description of a job: all that ranks can ask about the job, its programs, its
// nodes and each other. For a map without local ranks, it has what the ranks of another job can
// ask. The caller registers the returned parts in order.
Result<std::vector<PmixInfo>> describe_job(const JobMap& map);

// The PMIx namespace of this process's server, whose rank is 0.
std::string server_name_space();

}  // namespace rankd
