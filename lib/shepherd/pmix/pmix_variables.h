// The variables by which a rank finds its PMIx server, as NAME=VALUE entries.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// One list for each local rank.
using PmixVariables = std::vector<std::vector<std::string>>;

// Whether we know what the library would say: its release is one that the tests compare, and no
// PMIX_MCA_ variable changes its ways. Ask before prepare_pmix_library() sets some.
bool can_foresee_pmix_variables();

// Needs no server. The ranks will call `port` on loopback.
PmixVariables foresee_pmix_variables(const JobMap& map, const std::string& folder, uint16_t port);

// Asks the server, which must have the job.
Result<PmixVariables> ask_for_pmix_variables(const JobMap& map);

}  // namespace rankd
