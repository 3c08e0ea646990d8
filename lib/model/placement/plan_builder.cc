#include "lib/model/placement/plan_builder.h"

#include <algorithm>
#include <map>

namespace rankd {
namespace {

Result<NumaSet> choose_memory(const NodeState& node, const CpuSet& cpus,
                              const MemoryRequest& request) {
  NumaSet allowed = node.topology->numa_nodes();
  if (!node.mems.empty()) allowed &= node.mems;
  if (!request.nodes.empty()) {
    if (allowed.includes(request.nodes)) return request.nodes;
    return fail("NUMA node {} is outside those that the job has there ({})",
                (request.nodes - allowed).to_string(), allowed.to_string());
  }
  NumaSet nodes;
  for (const Topology::Memory& memory : node.topology->memories()) {
    if (request.policy == v1::MEMORY_POLICY_INTERLEAVE || memory.cpus.intersects(cpus))
      nodes.insert(memory.node);
  }
  nodes &= allowed;
  if (nodes.empty())
    return fail("the job may use no memory that is local to CPU {}; drop --mem-bind",
                cpus.to_string());
  return nodes;
}

// Fills in the fields of a NodePlan that concern all of the node's ranks.
v1::NodePlan describe_node(const NodeState& state, bool may_widen) {
  v1::NodePlan node;
  const CpuSet held = held_cpus(state);
  node.set_held_cpus(held.to_string());
  node.set_held_gpus(cards_of(state.taken_gpus).to_string());
  // A card is not shared if a rank has one of its tiles for itself.
  const GpuSet unshared = cards_of(units_apart_from(state.taken_gpus, state.own_seats.units()));
  state.own_seats.on(cards_of(state.taken_gpus) - unshared).write(node);
  node.set_crowded(state.oversubscribed);
  node.set_default_binding(state.open_cpus.has_value());
  if (may_widen && state.open_cpus && state.topology->count_cores(held) == state.ranks)
    node.set_spare_cpus((*state.open_cpus - held).to_string());
  return node;
}

}  // namespace

PlanBuilder::PlanBuilder(const HostSelection& selection, const PlanBuilder* idle_plan)
    : selection_(&selection),
      idle_plan_(idle_plan),
      states_(selection.hosts.size()),
      node_numbers_(selection.hosts.size(), kUnused) {}

Result<NodeState> PlanBuilder::first_state(const SelectedHost& host) const {
  const NodeOffer& node = *host.node;
  NodeState state{node.topology.get(), RANKD_TRY(granted_cpus(host))};
  state.free = state.granted;
  state.granted_gpus = node.gpus & node.topology->gpus();
  GpuSet listed_gpus;
  for (const v1::HostGrant* grant : host.grants)
    listed_gpus |= RANKD_TRY(parse_hardware_set<GpuSet>(grant->gpus(), "the granted GPUs"));
  if (!listed_gpus.empty()) state.granted_gpus &= listed_gpus;
  state.free_gpus = state.shareable_gpus = state.granted_gpus;
  if (node.gpu_variables) state.gpu_grant = {*node.gpu_variables, selection_->origin_gpu_variables};
  state.mems = node.mems;
  if (!host.grants.empty() && host.grants.front()->cpus_per_slot() > 1) {
    const size_t cores =
        node.topology->count_cores(state.granted) / std::max(host.granted_slots, 1U);
    state.slot_width =
        static_cast<uint32_t>(std::min<size_t>(cores, host.grants.front()->cpus_per_slot()));
  }
  if (idle_plan_ == nullptr) return state;
  CpuSet held;
  for (const Holding& holding : node.holdings) {
    held |= holding.cpus;
    state.free_gpus -= holding.gpus;
    state.shareable_gpus -= holding.gpus - cards_of(holding.gpu_seats.units());
    state.others_seats += holding.gpu_seats;
  }
  state.free -= held;
  // A scheduler may give two jobs the two threads of one core, so only granted threads count.
  if (!state.free.empty()) state.free -= node.topology->whole_cores(held & state.granted);
  return state;
}

Result<const NodeState*> PlanBuilder::state_of(HostIndex host) {
  if (states_[host] == nullptr) {
    const SelectedHost& selected = selection_->hosts[host];
    states_[host] = &*distinct_states_.insert(RANKD_TRY(first_state(selected))).first;
  }
  return states_[host];
}

const NodeState* PlanBuilder::state_after(const NodeState& before,
                                          std::span<const Assignment> assignments,
                                          std::optional<CpuSet> open_cpus) {
  NodeState state = before;
  if (before.ranks == 0 || !open_cpus) {
    state.open_cpus = std::move(open_cpus);
  } else if (state.open_cpus) {
    *state.open_cpus &= *open_cpus;
  }
  std::map<CpuSet, size_t> ranks_on;
  for (const Assignment& assignment : assignments) {
    state.taken |= assignment.own;
    take_gpus(assignment, state);
    if (++ranks_on[assignment.cpus] > assignment.cpus.size()) state.oversubscribed = true;
  }
  for (const auto& [cpus, count] : ranks_on) state.reach |= cpus;
  state.ranks += static_cast<uint32_t>(assignments.size());
  if (state.ranks > state.reach.size()) state.oversubscribed = true;
  return &*distinct_states_.insert(std::move(state)).first;
}

Result<uint32_t> PlanBuilder::add_binding(const NodeState& node, const Assignment& assignment,
                                          bool bound, const MemoryRequest& memory,
                                          const VisibleGpus& visible_gpus) {
  v1::Binding binding;
  binding.set_cpus(assignment.cpus.to_string());
  binding.set_bound(bound);
  if (bound) binding.set_threads(assignment.threads);
  if (memory.policy != v1::MEMORY_POLICY_NONE) {
    binding.set_mems(RANKD_TRY(choose_memory(node, assignment.cpus, memory)).to_string());
    binding.set_mem_policy(memory.policy);
  }
  if (!assignment.gpus.empty()) {
    binding.set_gpus(cards_of(assignment.gpus).to_string());
    for (std::string& entry : visible_gpus.variables(assignment.gpus))
      binding.add_environment(std::move(entry));
  }
  const auto [entry, fresh] = binding_numbers_.try_emplace(binding.SerializeAsString(),
                                                           static_cast<uint32_t>(bindings_.size()));
  if (fresh) bindings_.push_back(std::move(binding));
  return entry->second;
}

void PlanBuilder::add_app(std::span<const MappedRank> ranks) {
  for (const MappedRank& rank : ranks) {
    uint32_t& number = node_numbers_[rank.host];
    if (number == kUnused) {
      number = static_cast<uint32_t>(nodes_.size());
      nodes_.emplace_back().set_host(selection_->hosts[rank.host].node->name);
      used_hosts_.push_back(rank.host);
    }
    nodes_[number].add_ranks(size_++);
    nodes_[number].add_bindings(rank.binding);
  }
  app_sizes_.push_back(static_cast<uint32_t>(ranks.size()));
}

uint32_t PlanBuilder::ranks_on(HostIndex host) const {
  const uint32_t number = node_numbers_[host];
  return number == kUnused ? 0 : static_cast<uint32_t>(nodes_[number].ranks_size());
}

v1::Plan PlanBuilder::to_plan(bool may_widen) const {
  v1::Plan plan;
  plan.mutable_bindings()->Add(bindings_.begin(), bindings_.end());
  plan.mutable_app_sizes()->Add(app_sizes_.begin(), app_sizes_.end());
  std::unordered_map<const NodeState*, v1::NodePlan> described;
  for (size_t at = 0; at < nodes_.size(); ++at) {
    const NodeState& state = used_state(used_hosts_[at]);
    const auto [entry, fresh] = described.try_emplace(&state);
    if (fresh) entry->second = describe_node(state, may_widen);
    v1::NodePlan& node = *plan.add_nodes() = nodes_[at];
    node.MergeFrom(entry->second);
  }
  return plan;
}

CpuSet held_cpus(const NodeState& node) {
  return node.topology->whole_cores(node.reach) & node.granted;
}

Result<CpuSet> granted_cpus(const SelectedHost& host) {
  const Topology& topology = *host.node->topology;
  CpuSet offered = host.node->cpus & topology.cpus();
  CpuSet scheduled;
  for (const v1::HostGrant* grant : host.grants) {
    if (grant->cpus().empty() && grant->cores().empty()) return offered;
    scheduled |= RANKD_TRY(parse_hardware_set<CpuSet>(grant->cpus(), "the scheduler's CPUs"));
    for (const v1::LogicalCores& cores : grant->cores()) {
      scheduled |=
          RANKD_TRY(within("the scheduler's binding", logical_cpus(topology, cores, Level::kCore)));
    }
  }
  if (host.grants.empty()) return offered;
  if (!scheduled.intersects(offered)) {
    return fail("the scheduler gave the job CPU {}, but only {} can be used there",
                scheduled.to_string(), offered.to_string());
  }
  return scheduled & offered;
}

}  // namespace rankd
