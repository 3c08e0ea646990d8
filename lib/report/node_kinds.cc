#include "lib/report/node_kinds.h"

#include <map>

namespace rankd {

std::vector<NodeGroup> group_like_nodes(const JobRecord& job, const TopologyLookup& topology_of) {
  std::map<std::pair<const Topology*, std::vector<uint32_t>>, size_t> positions;
  std::vector<NodeGroup> groups;
  for (uint32_t index = 0; const v1::NodePlan& node : job.plan().nodes()) {
    const auto [found, is_new] = positions.try_emplace(
        {topology_of(node.host()), {node.bindings().begin(), node.bindings().end()}},
        groups.size());
    if (is_new) groups.emplace_back();
    groups[found->second].push_back(index++);
  }
  return groups;
}

Result<std::vector<BindingGroup>> group_by_binding(const JobRecord& job, const v1::NodePlan& node) {
  std::map<uint32_t, RankSet> by_binding;
  for (int local = 0; local < node.ranks_size(); ++local) {
    by_binding[node.bindings(local)].insert(Rank(node.ranks(local)));
  }
  std::vector<BindingGroup> binding_groups;
  for (auto& [index, ranks] : by_binding) {
    const v1::Binding& binding = job.plan().bindings(static_cast<int>(index));
    CpuSet cpus = RANKD_TRY(CpuSet::parse(binding.cpus()));
    binding_groups.push_back({std::move(cpus), binding.bound(), std::move(ranks)});
  }
  return binding_groups;
}

RankSet bound_within(const std::vector<BindingGroup>& binding_groups, const CpuSet& cpus) {
  RankSet ranks;
  for (const BindingGroup& some : binding_groups) {
    if (some.bound && some.cpus.intersects(cpus)) ranks |= some.ranks;
  }
  return ranks;
}

}  // namespace rankd
