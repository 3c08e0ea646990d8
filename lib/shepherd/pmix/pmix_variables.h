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

// Whether foresee_pmix_variables() would give the same variables as the library: the release is one
// that the tests compare, and no PMIX_MCA_ variable changes its behaviour. Call this before
// prepare_pmix_library(), which sets such variables.
bool can_foresee_pmix_variables();

// Computes the variables without a running server. The ranks will connect to `port` on loopback.
PmixVariables foresee_pmix_variables(const JobMap& map, const std::string& folder, uint16_t port);

// Asks the running server for the variables. The job must be registered.
Result<PmixVariables> ask_for_pmix_variables(const JobMap& map);

}  // namespace rankd
