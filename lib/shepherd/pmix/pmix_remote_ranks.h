// Tells clients where the ranks of other nodes are. The PMIx server expands a job's map into
// entries for every rank, and copies them to every client. So a very wide job is registered without
// a map, and a rank's place is supplied on demand.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/shepherd/pmix/pmix_info.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// This variable, in a job's environment, changes the size above which the job has no map.
inline constexpr std::string_view kMapLimitVariable = "RANKD_PMIX_MAP_LIMIT";

bool has_pmix_map(const JobMap& map);

// A rank's host, node, program and local rank, in the form of the answer to a direct modex.
std::string pack_place_of(const JobMap& map, Rank rank);

std::vector<pmix_proc_t> procs_on_host(const JobMap& map, std::string_view host);

}  // namespace rankd
