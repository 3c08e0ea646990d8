#pragma once

#include "daemon/shepherd/job_map.h"
#include "daemon/shepherd/pmix_info.h"

namespace rankd {

// Everything that ranks can ask of their job, its programs, its nodes and each other.
Result<PmixInfo> describe_job(const JobMap& map);

}  // namespace rankd
