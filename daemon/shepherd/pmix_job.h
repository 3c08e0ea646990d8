#pragma once

#include <vector>

#include "daemon/shepherd/job_map.h"
#include "daemon/shepherd/pmix_info.h"

namespace rankd {

// Everything that ranks can ask of their job, its programs, its nodes and each other. A map
// without local ranks gives what the ranks of another job can ask.
// Its parts are registered one after another.
Result<std::vector<PmixInfo>> describe_job(const JobMap& map);

}  // namespace rankd
