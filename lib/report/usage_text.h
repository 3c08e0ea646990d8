// Describes in text the CPU time, memory and GPUs that a job's ranks have used.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/report/placement_text.h"
#include "lib/report/rank_namer.h"

namespace rankd {

// "512 KiB", "1.5 GiB".
std::string name_bytes(uint64_t bytes);
// "0.25 s", "12.3 s", "1:02:03".
std::string name_duration(int64_t duration_ns);
// "97%".
std::string name_share(double share);

// A sentence for each reason why some ranks' GPUs could not be read.
std::vector<std::string> describe_gpu_failures(const std::map<std::string, RankSet>& by_reason,
                                               const RankNamer& name = name_ranks);

// Sentences on the ranks that have ended: the spread of their CPU time, memory and GPUs, and then
// whatever looks wasteful.
std::vector<std::string> summarize_usage(const JobRecord& job, const TopologyLookup& topology_of);

}  // namespace rankd
