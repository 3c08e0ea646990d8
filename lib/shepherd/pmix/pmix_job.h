#pragma once

#include <string>
#include <vector>

#include "lib/shepherd/pmix/pmix_info.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Everything that ranks can ask of their job, its programs, its nodes and each other. A map
// without local ranks gives what the ranks of another job can ask.
// Its parts are registered one after another.
Result<std::vector<PmixInfo>> describe_job(const JobMap& map);

// The name by which this process's server goes. Its rank is 0.
std::string server_name_space();

}  // namespace rankd
