// Collects the results of placement into a v1::Plan.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/model/placement/host_selection.h"
#include "lib/model/placement/node_mapper.h"
#include "lib/model/placement/numbering.h"

namespace rankd {

// What a rank's memory is bound to.
struct MemoryRequest {
  v1::MemoryPolicy policy = v1::MEMORY_POLICY_NONE;
  // The NUMA nodes to use. With none, the policy chooses them.
  NumaSet nodes;
};

// Owns the state of each host, and the bindings of the ranks that have been placed so far. The
// selection must outlive the builder.
class PlanBuilder {
 public:
  // `idle_plan`, if given, is the plan for the same request on an idle cluster. The new plan then
  // avoids what other jobs hold, and may not oversubscribe a host more than the idle plan did.
  PlanBuilder(const HostSelection& selection, const PlanBuilder* idle_plan);
  PlanBuilder(PlanBuilder&&) = default;

  const HostSelection& selection() const { return *selection_; }
  const PlanBuilder* idle_plan() const { return idle_plan_; }

  // The host's present state. Hosts in equal states share one object, so pointers can be compared.
  Result<const NodeState*> state_of(HostIndex host);
  // The state that a node in the state `before` has once these ranks are added. `open_cpus`
  // is NodeState::open_cpus for these ranks alone.
  const NodeState* state_after(const NodeState& before, std::span<const Assignment> assignments,
                               std::optional<CpuSet> open_cpus = std::nullopt);
  void set_state(HostIndex host, const NodeState* state) { states_[host] = state; }

  Result<uint32_t> add_binding(const NodeState& node, const Assignment& assignment, bool bound,
                               const MemoryRequest& memory, const VisibleGpus& visible_gpus);
  // Adds one program's ranks, which get the next rank numbers.
  void add_app(std::span<const MappedRank> ranks);

  uint32_t size() const { return size_; }
  uint32_t app_size(size_t app) const { return app_sizes_[app]; }
  uint32_t ranks_on(HostIndex host) const;
  // The hosts that have ranks, in the order of the plan's nodes.
  const std::vector<HostIndex>& used_hosts() const { return used_hosts_; }
  const NodeState& used_state(HostIndex host) const { return *states_[host]; }

  // Returns the finished plan, which holds every core that a rank may run on. The plan lists spare
  // CPUs only if `may_widen` is set.
  v1::Plan to_plan(bool may_widen) const;

 private:
  static constexpr uint32_t kUnused = UINT32_MAX;

  Result<NodeState> first_state(const SelectedHost& host) const;

  const HostSelection* selection_;
  const PlanBuilder* idle_plan_;
  std::set<NodeState> distinct_states_;
  std::vector<const NodeState*> states_;

  std::unordered_map<std::string, uint32_t> binding_numbers_;
  std::vector<v1::Binding> bindings_;
  std::vector<uint32_t> node_numbers_;
  std::vector<HostIndex> used_hosts_;
  std::vector<v1::NodePlan> nodes_;
  std::vector<uint32_t> app_sizes_;
  uint32_t size_ = 0;
};

// The CPUs that a job holds for ranks that may run on `node.reach`: whole cores, except for
// hardware threads that lie outside the grant.
CpuSet held_cpus(const NodeState& node);

// The CPUs that the node and the scheduler both give the job.
Result<CpuSet> granted_cpus(const SelectedHost& host);

}  // namespace rankd
