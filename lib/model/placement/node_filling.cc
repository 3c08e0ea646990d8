// The part of NodeMapper that deals a node's cores and GPUs to ranks that are mapped to objects.
#include <algorithm>
#include <iterator>
#include <utility>

#include "lib/model/placement/node_mapper.h"
#include "lib/model/placement/pinning.h"

namespace rankd {
namespace {

// The non-empty intersections of the objects of two levels.
std::vector<CpuSet> overlaps(const Topology& topology, Level outer, Level inner) {
  std::vector<CpuSet> parts;
  for (const CpuSet& object : topology.objects(outer)) {
    std::ranges::move(objects_within(topology, inner, object), std::back_inserter(parts));
  }
  return parts;
}

size_t count_beside_gpus(const Topology& topology, const std::vector<Assignment>& assignments) {
  return static_cast<size_t>(std::ranges::count_if(assignments, [&](const Assignment& assignment) {
    return cpus_near(topology, assignment.gpus, Level::kThread).includes(assignment.own);
  }));
}

}  // namespace

// Hands out a node's units one rank at a time, by Open MPI's rules.
class NodeMapper::Filling {
 public:
  // `count` is the number of ranks to come, or 0 if that is open. If there are `regions`, each
  // rank's units lie inside one of them.
  explicit Filling(const NodeMapper& mapper, uint32_t count = 0,
                   std::span<const CpuSet> regions = {})
      : mapper_(mapper),
        count_(count),
        regions_(regions),
        rules_(*mapper.rules_),
        free_gpus_(mapper.gpus_),
        reuse_cursors_(mapper.groups_.size()) {
    for (const CpuSet& unit : mapper.units_) taken_.push_back(unit.intersects(mapper.node_->taken));
  }

  std::optional<Assignment> next(bool may_overload) {
    const uint32_t gpu_count = gpus_of_each_rank(*rules_.layout);
    if (free_gpus_.units().size() < gpu_count || mapper_.groups_.empty()) return std::nullopt;
    const bool gpus_lead =
        gpu_count != 0 && mapper_.groups_.size() == 1 && !rules_.layout->core_list_ordered();
    const std::vector<GpuUnit> candidates = next_gpus(gpus_lead);
    std::optional<Assignment> assignment =
        gpus_lead ? assign_beside_gpus(candidates, gpu_count) : std::nullopt;
    if (!assignment) assignment = assign_in_groups();
    if (!assignment && may_overload) assignment = double_up();
    if (!assignment) return std::nullopt;
    if (gpu_count != 0 && assignment->gpus.empty())
      assignment->gpus = nearest_gpus(topology(), candidates, assignment->own, gpu_count);
    free_gpus_.take(assignment->gpus);
    if (gpu_count != 0) last_gpu_ = *assignment->gpus.begin();
    assignment->cpus = widen(assignment->own);
    ++assigned_;
    return assignment;
  }

 private:
  const Topology& topology() const { return mapper_.topology(); }

  // The GPUs that the next rank may get, with the best first. Where the GPUs decide the cores, the
  // ranks fill one GPU before they begin the next.
  std::vector<GpuUnit> next_gpus(bool gpus_lead) const {
    if (!gpus_lead) return free_gpus_.best_for(1);
    if (last_gpu_ && free_gpus_.free_on(*last_gpu_) != 0) return {*last_gpu_};
    const uint32_t seats = rules_.layout->ranks_per_gpu();
    return free_gpus_.best_for(count_ == 0 ? seats : std::min(seats, count_ - assigned_));
  }

  // Like assign_first(), in the first region that has enough free units.
  std::optional<Assignment> take(uint32_t group, const CpuSet* near = nullptr) {
    if (regions_.empty()) return assign_first(group, near);
    for (const CpuSet& region : regions_) {
      const CpuSet inside = near == nullptr ? region : region & *near;
      if (std::optional<Assignment> assignment = assign_first(group, &inside)) return assignment;
    }
    return std::nullopt;
  }

  // Takes the first free units of a group that lie in `near`, if there are enough for a rank.
  std::optional<Assignment> assign_first(uint32_t group, const CpuSet* near) {
    std::vector<uint32_t> found;
    for (const uint32_t unit : mapper_.groups_[group]) {
      if (taken_[unit] || (near != nullptr && !near->contains(mapper_.units_[unit].front())))
        continue;
      found.push_back(unit);
      if (found.size() == mapper_.width_) break;
    }
    if (found.size() < mapper_.width_) return std::nullopt;
    Assignment assignment{.object = group};
    for (const uint32_t unit : found) {
      taken_[unit] = true;
      assignment.own |= mapper_.units_[unit];
    }
    return assignment;
  }

  // Assigns the first GPUs that have enough free cores nearby, widening the meaning of "nearby"
  // step by step.
  std::optional<Assignment> assign_beside_gpus(const std::vector<GpuUnit>& candidates,
                                               uint32_t count) {
    for (const Level level : {Level::kThread, Level::kNuma, Level::kPackage, Level::kMachine}) {
      for (const GpuUnit& first : candidates) {
        GpuUnits gpus = {first};
        const CpuSet around = cpus_near(topology(), gpus, level);
        std::vector<GpuUnit> others = candidates;
        std::erase(others, first);
        gpus.merge(nearest_gpus(topology(), others, cpus_near(topology(), gpus, Level::kThread),
                                count - 1));
        const CpuSet beside = cpus_near(topology(), gpus, Level::kThread);
        if (!around.includes(beside)) continue;
        std::optional<Assignment> assignment = take(0, &beside);
        if (!assignment) assignment = take(0, &around);
        if (!assignment) continue;
        assignment->gpus = gpus;
        return assignment;
      }
    }
    return std::nullopt;
  }

  std::optional<uint32_t> fixed_group() const {
    const uint32_t each = rules_.mapping().ranks_per_object();
    if (each == 0) return std::nullopt;
    return assigned_ / each % mapper_.object_count();
  }

  uint32_t next_group() { return std::exchange(cursor_, (cursor_ + 1) % mapper_.object_count()); }

  std::optional<Assignment> assign_in_groups() {
    if (const auto group = fixed_group()) return take(*group);
    for (uint32_t tried = 0; tried < mapper_.object_count() && !exhausted_; ++tried) {
      if (std::optional<Assignment> assignment = take(next_group())) return assignment;
    }
    exhausted_ = true;
    return std::nullopt;
  }

  std::optional<Assignment> double_up() {
    for (uint32_t tried = 0; tried < mapper_.object_count(); ++tried) {
      const uint32_t group = fixed_group().value_or(next_group());
      const std::vector<uint32_t>& units = mapper_.groups_[group];
      if (units.size() < mapper_.width_) continue;
      Assignment assignment{.object = group};
      for (uint32_t step = 0; step < mapper_.width_; ++step) {
        assignment.own |= mapper_.units_[units[reuse_cursors_[group]++ % units.size()]];
      }
      return assignment;
    }
    return std::nullopt;
  }

  CpuSet widen(const CpuSet& own) const {
    if (!rules_.bind_level) return own;
    const std::vector<CpuSet>& objects = topology().objects(*rules_.bind_level);
    const uint32_t object = object_of(objects, own.front());
    return object == objects.size() ? own : objects[object] & mapper_.usable_;
  }

  const NodeMapper& mapper_;
  uint32_t count_;
  std::span<const CpuSet> regions_;
  const Rules& rules_;
  std::vector<bool> taken_;
  GpuPool free_gpus_;
  std::optional<GpuUnit> last_gpu_;
  std::vector<size_t> reuse_cursors_;
  uint32_t cursor_ = 0;
  uint32_t assigned_ = 0;
  bool exhausted_ = false;
};

uint32_t NodeMapper::count_ranks_apart() const {
  uint32_t count = 0;
  for (Filling filling(*this); filling.next(false);) ++count;
  return count;
}

std::vector<Assignment> NodeMapper::fill_regions(uint32_t count,
                                                 std::span<const CpuSet> regions) const {
  std::vector<Assignment> assignments;
  for (Filling filling(*this, count, regions); assignments.size() < count;) {
    std::optional<Assignment> assignment = filling.next(rules_->overload);
    if (!assignment) break;
    assignments.push_back(*std::move(assignment));
  }
  return assignments;
}

// A rank whose threads span NUMA nodes or packages reaches part of its memory slowly. So a default
// binding leaves cores unused to keep each rank inside one, provided that every rank still fits and
// none is moved away from its GPUs.
std::vector<Assignment> NodeMapper::fill_objects(uint32_t count) const {
  std::vector<Assignment> packed = fill_regions(count, {});
  if (!rules_->units_are_open || width_ == 1) return packed;
  // A NUMA node is usually part of a package, but it may also span several.
  for (const std::vector<CpuSet>& regions :
       {overlaps(topology(), Level::kPackage, Level::kNuma), topology().objects(Level::kPackage),
        topology().objects(Level::kNuma)}) {
    std::vector<Assignment> whole = fill_regions(count, regions);
    if (whole.size() == count &&
        count_beside_gpus(topology(), whole) >= count_beside_gpus(topology(), packed)) {
      return whole;
    }
  }
  return packed;
}

}  // namespace rankd
