// Helpers for the text and HTML drawings of a placement: which nodes are alike, and which ranks are
// on a core.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/report/placement_text.h"

namespace rankd {

// Indexes into Plan.nodes.
using NodeGroup = std::vector<uint32_t>;

// Groups the nodes that have the same hardware, as far as it is known, and the same bindings. The
// groups are in order of their first nodes.
std::vector<NodeGroup> group_like_nodes(const JobRecord& job, const TopologyLookup& topology_of);

// The ranks of one node that have the same binding.
struct BindingGroup {
  CpuSet cpus;
  bool bound = false;
  RankSet ranks;
};

Result<std::vector<BindingGroup>> group_by_binding(const JobRecord& job, const v1::NodePlan& node);
RankSet bound_within(const std::vector<BindingGroup>& binding_groups, const CpuSet& cpus);

}  // namespace rankd
