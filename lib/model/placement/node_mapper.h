// Placement inside one node: how many ranks it has room for, and the CPUs and GPUs of each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/model/placement/gpu_choice.h"
#include "lib/model/placement/gpu_seats.h"
#include "lib/model/placement/rules.h"

namespace rankd {

// Everything that placement knows about a node. The name is left out so that identical nodes
// compare equal, and are mapped only once.
struct NodeState {
  auto operator<=>(const NodeState&) const = default;

  const Topology* topology = nullptr;
  CpuSet granted;
  // The granted CPUs that no other job holds.
  CpuSet free;
  GpuSet granted_gpus;
  // The granted GPUs that no other job holds.
  GpuSet free_gpus;
  // The granted GPUs that are free, or that other jobs only share; and the seats of those jobs.
  GpuSet shareable_gpus;
  GpuSeats others_seats;
  GpuGrant gpu_grant;
  // The NUMA nodes that ranks may use. With none, they may use any.
  NumaSet mems;
  // The cores that the scheduler gave each slot. 0 if it does not say.
  uint32_t slot_width = 0;

  // `taken` has the CPUs that are reserved for the job's earlier ranks. `reach` has all the CPUs on
  // which those ranks may run, which is more if they are bound to a larger object.
  CpuSet taken;
  CpuSet reach;
  // The GPUs of those ranks, and their seats on the GPUs that they share.
  GpuUnits taken_gpus;
  GpuSeats own_seats;
  uint32_t ranks = 0;
  bool oversubscribed = false;
  // The CPUs that the ranks could use. Set only if the request leaves each rank's number of cores
  // to the default.
  std::optional<CpuSet> open_cpus;
};

// The CPUs and GPUs of one rank.
struct Assignment {
  CpuSet cpus;
  GpuUnits gpus;
  // The index of the hardware object, such as a package, under which the rank is numbered.
  uint32_t object = 0;
  // The part of `cpus` that no later rank should get.
  CpuSet own;
  // As Binding.threads.
  uint32_t threads = 0;
  // As Layout.ranks_per_gpu.
  uint32_t gpu_seats = 0;
};

// Enters a rank's GPUs in the state.
void take_gpus(const Assignment& assignment, NodeState& node);
// The members of `visible` that are left on the node for ranks with this layout.
GpuPool pool_of_gpus(const v1::Layout& layout, const VisibleGpus& visible, const NodeState& node);

// Chooses the CPUs and GPUs of ranks that follow one set of rules on a node in one state.
class NodeMapper {
 public:
  // Fails if the rules ask for what the node lacks. Both arguments must outlive the result.
  static Result<NodeMapper> make(const Rules& rules, const NodeState& node);

  // The most ranks that fit on the node. Ranks may share cores only if no other job holds a core
  // there.
  uint32_t room() const { return room_; }
  // The cores, or hardware threads, that the rules could use on an idle node.
  uint32_t default_slots() const { return default_slots_; }
  uint32_t width() const { return width_; }
  // The number of hardware objects to which ranks are dealt round-robin.
  uint32_t object_count() const { return static_cast<uint32_t>(groups_.size()); }
  const VisibleGpus& visible_gpus() const { return visible_gpus_; }
  // As NodeState::open_cpus, for these rules' ranks.
  std::optional<CpuSet> open_cpus() const;

  // Gives `count` ranks their CPUs and GPUs, in mapping order. `count` must not exceed room(). Set
  // `job_size` only if these rules place all of the job's ranks; only then may the ranks be given
  // more cores than they need.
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
  // The most ranks that fit if no two share a unit.
  uint32_t count_ranks_apart() const;
  // Gives fewer than `count` if the ranks do not all fit inside the regions.
  std::vector<Assignment> fill_regions(uint32_t count, std::span<const CpuSet> regions) const;
  std::vector<Assignment> fill_objects(uint32_t count) const;
  // Whether ranks may get extra cores: their binding is the default, and the scheduler has not set
  // the cores for each slot.
  bool may_grow() const { return rules_->units_are_open && node_->slot_width <= 1; }
  std::vector<Assignment> fill_shares(uint32_t count, uint32_t job_size) const;
  void grow_to_gpu_shares(std::vector<Assignment>& assignments) const;
  std::vector<CpuSet> pin(uint32_t count) const;

  const Rules* rules_;
  const NodeState* node_;
  // `allowed_` has the CPUs that the rules could use on an idle node, and `usable_` the free ones
  // among them.
  CpuSet allowed_;
  CpuSet usable_;
  bool has_neighbours_ = false;
  uint32_t width_ = 1;
  uint32_t room_ = 0;
  uint32_t default_slots_ = 0;
  // `units_` has the usable cores or hardware threads. `groups_` has, for each object that ranks
  // are mapped to, the indexes of its units.
  std::vector<CpuSet> units_;
  std::vector<std::vector<uint32_t>> groups_;
  VisibleGpus visible_gpus_;
  GpuPool gpus_;
};

// The CPUs of logical cores, or of logical hardware threads. Fails if the machine lacks one.
Result<CpuSet> logical_cpus(const Topology& topology, const v1::LogicalCores& cores, Level unit);

// Fails unless the machine has all of `cpus` and they lie in the grant.
Result<> check_granted(const NodeState& node, const CpuSet& cpus);

}  // namespace rankd
