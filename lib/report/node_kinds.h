// What the drawings of a job's placement share: which nodes are alike, and who is on a core.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/report/placement_text.h"

namespace rankd {

// Indexes into Plan.nodes.
using NodeGroup = std::vector<uint32_t>;

// Nodes with the same hardware, as far as that is known, whose ranks are bound alike. The groups
// are in order of their first nodes.
std::vector<NodeGroup> group_like_nodes(const JobRecord& job, const TopologyLookup& topology_of);

// A node's ranks that have one binding.
struct Tenants {
  CpuSet cpus;
  bool bound = false;
  RankSet ranks;
};

Result<std::vector<Tenants>> tenants_of(const JobRecord& job, const v1::NodePlan& node);
RankSet bound_within(const std::vector<Tenants>& tenants, const CpuSet& cpus);

}  // namespace rankd
