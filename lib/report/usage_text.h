// Describes in text the CPU time and memory that a job's ranks have used.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/report/placement_text.h"

namespace rankd {

// "512 KiB", "1.5 GiB".
std::string name_bytes(uint64_t bytes);
// "0.25 s", "12.3 s", "1:02:03".
std::string name_duration(int64_t duration_ns);

// Sentences on the ranks that have ended: the spread of their CPU time and memory, and then
// whatever looks wasteful.
std::vector<std::string> summarize_usage(const JobRecord& job, const TopologyLookup& topology_of);

}  // namespace rankd
