// Placement inside one node: how many ranks it has room for, and the CPUs and GPUs of each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/model/placement/gpu_choice.h"
#include "lib/model/placement/rules.h"

namespace rankd {

// All that placement knows of a node. It has no name, so like nodes are worked out once.
struct NodeState {
  auto operator<=>(const NodeState&) const = default;

  const Topology* topology = nullptr;
  CpuSet granted;
  // The granted CPUs that no other job holds.
  CpuSet free;
  GpuSet granted_gpus;
  // The granted GPUs that no other job holds.
  GpuSet free_gpus;
  GpuGrant gpu_grant;
  // The NUMA nodes that ranks may use. With none, they may use any.
  NumaSet mems;
  // The cores that the scheduler gave each slot. 0 if it does not say.
  uint32_t slot_width = 0;

  // `taken` has the CPUs that the job's earlier ranks count as their own, and `reach` all those on
  // which they may run.
  CpuSet taken;
  CpuSet reach;
  GpuUnits taken_gpus;
  uint32_t ranks = 0;
  bool oversubscribed = false;
  // The CPUs that the ranks could use, if nothing has said how many cores any of them is to have.
  std::optional<CpuSet> open_cpus;
};

// The CPUs and GPUs of one rank.
struct Assignment {
  CpuSet cpus;
  GpuUnits gpus;
  // Which of the node's objects the rank belongs to when ranks are numbered.
  uint32_t object = 0;
  // The part of `cpus` that no later rank should get.
  CpuSet own;
  // As Binding.threads.
  uint32_t threads = 0;
};

// Maps the ranks of one set of rules on one kind of node.
class NodeMapper {
 public:
  // Fails if the rules ask for what the node lacks. Both arguments must outlive the result.
  static Result<NodeMapper> make(const Rules& rules, const NodeState& node);

  // The most ranks that can be assigned. Ranks double up only where no other job holds a core.
  uint32_t room() const { return room_; }
  // The cores, or hardware threads, that the rules could use on an idle node.
  uint32_t default_slots() const { return default_slots_; }
  uint32_t width() const { return width_; }
  // The objects that ranks are dealt round.
  uint32_t object_count() const { return static_cast<uint32_t>(groups_.size()); }
  const VisibleGpus& visible_gpus() const { return visible_gpus_; }
  // As NodeState::open_cpus, for these rules' ranks.
  std::optional<CpuSet> open_cpus() const;

  // Gives `count` ranks their CPUs and GPUs, in the order of mapping. `count` must not exceed
  // room(). `job_size` is set if these rules place all of the job's ranks, for only then may they
  // take more cores than they need.
  std::vector<Assignment> assign(uint32_t count, std::optional<uint32_t> job_size) const;

 private:
  class Filling;

  NodeMapper(const Rules& rules, const NodeState& node) : rules_(&rules), node_(&node) {}
  const Topology& topology() const { return *node_->topology; }
  Result<CpuSet> allowed_cpus() const;
  Result<> check_levels() const;
  Result<> find_gpus();
  void make_groups();
  Result<uint32_t> find_room() const;
  // Gives fewer than `count` if the ranks do not all fit inside the regions.
  std::vector<Assignment> fill_regions(uint32_t count, std::span<const CpuSet> regions) const;
  std::vector<Assignment> fill_objects(uint32_t count) const;
  // Whether the ranks are bound by default, and the scheduler has not said to how many cores.
  bool may_grow() const { return rules_->units_are_open && node_->slot_width <= 1; }
  std::vector<Assignment> fill_shares(uint32_t count, uint32_t job_size) const;
  void grow_to_gpu_shares(std::vector<Assignment>& assignments) const;
  std::vector<CpuSet> pin(uint32_t count) const;

  const Rules* rules_;
  const NodeState* node_;
  // The CPUs that the rules could use on an idle node, and those of them that are free.
  CpuSet allowed_;
  CpuSet usable_;
  bool has_neighbours_ = false;
  uint32_t width_ = 1;
  uint32_t room_ = 0;
  uint32_t default_slots_ = 0;
  // The usable cores or threads, and for each object of the mapping the positions of its own.
  std::vector<CpuSet> units_;
  std::vector<std::vector<uint32_t>> groups_;
  VisibleGpus visible_gpus_;
  GpuUnits gpus_;
};

// The CPUs of logical cores, or of logical hardware threads. Fails if the machine lacks one.
Result<CpuSet> logical_cpus(const Topology& topology, const v1::LogicalCores& cores, Level unit);

// Fails unless the machine has all of `cpus` and they lie in the grant.
Result<> check_granted(const NodeState& node, const CpuSet& cpus);

}  // namespace rankd
