// Describes in text where a job's ranks are placed. The job must already have its plan.
#pragma once

#include <functional>
#include <string>

#include "lib/model/job/job_record.h"
#include "lib/report/text_sink.h"

namespace rankd {

class Topology;

// Looks up a host's hardware. If it returns null, the drawings of that host are left out.
using TopologyLookup = std::function<const Topology*(const std::string& host)>;
inline const Topology* no_topology(const std::string& /*host*/) { return nullptr; }

// Writes a row for each rank, or a summary by kind of node if there are too many ranks to read.
void write_plan(const JobRecord& job, const TextSink& sink);

// The ranks on each host, whether the spread is even, and the ranks on each package's cores.
void write_map(const JobRecord& job, const TopologyLookup& topology_of, const TextSink& sink);

// One line with its newline: the rank, its pid, its host and, once it has started, the mask that
// the kernel reported.
std::string describe_binding(const JobRecord& job, Rank rank, const TopologyLookup& topology_of);

}  // namespace rankd
