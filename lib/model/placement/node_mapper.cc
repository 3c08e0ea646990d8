#include "lib/model/placement/node_mapper.h"

#include <algorithm>
#include <map>

#include "lib/base/sets/size_limits.h"
#include "lib/model/placement/gpu_shares.h"
#include "lib/model/placement/pinning.h"

namespace rankd {
namespace {

Level counting_level(const Rules& rules) {
  return rules.layout->hardware_threads() ? Level::kThread : Level::kCore;
}

}  // namespace

Result<NodeMapper> NodeMapper::make(const Rules& rules, const NodeState& node) {
  NodeMapper mapper(rules, node);
  RANKD_TRY(mapper.check_levels());
  RANKD_TRY(mapper.find_gpus());
  const CpuSet& allowed = mapper.allowed_ = RANKD_TRY(mapper.allowed_cpus());
  mapper.usable_ = allowed & node.free;
  mapper.has_neighbours_ = mapper.usable_ != allowed;
  mapper.default_slots_ = static_cast<uint32_t>(
      rules.layout->hardware_threads() ? allowed.size() : node.topology->count_cores(allowed));
  mapper.width_ = rules.width_is_open ? std::max(node.slot_width, 1U) : rules.width;
  mapper.make_groups();
  if (!mapper.usable_.empty()) mapper.room_ = RANKD_TRY(mapper.find_room());
  if (const uint32_t each = gpus_of_each_rank(*rules.layout); each != 0) {
    mapper.room_ =
        static_cast<uint32_t>(std::min<size_t>(mapper.room_, mapper.gpus_.count_seats() / each));
  }
  return mapper;
}

Result<> NodeMapper::check_levels() const {
  const v1::Layout& layout = *rules_->layout;
  for (const std::optional<Level> level :
       {std::optional(rules_->map_level), rules_->bind_level, to_level(layout.numbering_level()),
        to_level(layout.domains().level()), to_level(layout.runs().level()),
        to_level(layout.runs().stride_level())}) {
    if (level && objects_within(topology(), *level, node_->granted).empty())
      return fail("it has no {}", level_name(*level));
  }
  return {};
}

Result<> NodeMapper::find_gpus() {
  if (gpus_of_each_rank(*rules_->layout) == 0) return {};
  visible_gpus_ = RANKD_TRY(VisibleGpus::find(topology(), node_->gpu_grant, rules_->environment));
  gpus_ = pool_of_gpus(*rules_->layout, visible_gpus_, *node_);
  return {};
}

Result<CpuSet> NodeMapper::allowed_cpus() const {
  const v1::Layout& layout = *rules_->layout;
  CpuSet cpus = node_->granted - rules_->excluded_cpus;
  if (layout.core_kind() == v1::CORE_KIND_PERFORMANCE) cpus -= topology().efficiency_cpus();
  if (layout.core_kind() == v1::CORE_KIND_EFFICIENCY) cpus &= topology().efficiency_cpus();
  if (cpus.empty() && layout.core_kind() != v1::CORE_KIND_ANY) {
    return fail("the job has no {} cores there",
                layout.core_kind() == v1::CORE_KIND_EFFICIENCY ? "efficiency" : "performance");
  }
  if (!rules_->core_list.empty()) {
    v1::LogicalCores listed;
    listed.set_cores(layout.core_list());
    const CpuSet wanted = RANKD_TRY(logical_cpus(topology(), listed, counting_level(*rules_)));
    for (const CpuSet& unit : objects_within(topology(), counting_level(*rules_), wanted)) {
      if (!unit.intersects(node_->granted)) RANKD_TRY(check_granted(*node_, unit));
    }
    cpus &= wanted;
  }
  if (cpus.empty()) return fail("every CPU that the job has there is excluded");
  return cpus;
}

void NodeMapper::make_groups() {
  if (rules_->layout->core_list_ordered()) {
    // With an ordered core list, a rank's position fixes its core, so the list ends at the first
    // unavailable core.
    std::vector<uint32_t>& group = groups_.emplace_back();
    for (const uint32_t number : rules_->core_list) {
      CpuSet unit = topology().objects(counting_level(*rules_))[number] & usable_;
      if (unit.empty()) break;
      if (std::ranges::find(units_, unit) != units_.end()) continue;
      group.push_back(static_cast<uint32_t>(units_.size()));
      units_.push_back(std::move(unit));
    }
    return;
  }
  units_ = objects_within(topology(), rules_->unit, usable_);
  const std::vector<CpuSet> objects = objects_within(topology(), rules_->map_level, allowed_);
  groups_.resize(objects.size());
  for (uint32_t unit = 0; unit < units_.size(); ++unit) {
    const uint32_t object = object_of(objects, units_[unit].front());
    if (object < groups_.size()) groups_[object].push_back(unit);
  }
}

Result<uint32_t> NodeMapper::find_room() const {
  const v1::Layout& layout = *rules_->layout;
  const CpuSet untaken = usable_ - node_->taken;
  size_t apart = 0;
  switch (rules_->scheme) {
    case Rules::Scheme::kObjects: {
      const bool any_fits =
          std::ranges::any_of(groups_, [&](const auto& group) { return group.size() >= width_; });
      const bool all_fit =
          std::ranges::all_of(groups_, [&](const auto& group) { return group.size() >= width_; });
      const bool fits = rules_->mapping().ranks_per_object() == 0 ? any_fits : all_fit && any_fits;
      if (rules_->overload && !has_neighbours_ && fits) return kMaxRanksPerHost;
      return count_ranks_apart();
    }
    case Rules::Scheme::kDomains:
      if (layout.domains().size() > allowed_.size()) {
        return fail("a domain of {} CPUs does not fit in the {} that the job has there",
                    layout.domains().size(), allowed_.size());
      }
      apart = count_domains(topology(), untaken, layout.domains());
      break;
    case Rules::Scheme::kRuns:
      apart = objects_within(topology(), *to_level(layout.runs().level()), untaken).size() /
              std::max(layout.runs().length(), 1U);
      break;
    case Rules::Scheme::kLists:
      for (const CpuSet& cpus : rules_->cpu_lists) {
        // Like Intel MPI, check only the entries that some rank uses.
        if (apart == 0) RANKD_TRY(check_granted(*node_, cpus));
        if (!usable_.includes(cpus)) return static_cast<uint32_t>(apart);
        ++apart;
      }
      return kMaxRanksPerHost;
  }
  return has_neighbours_ ? static_cast<uint32_t>(apart) : kMaxRanksPerHost;
}

std::optional<CpuSet> NodeMapper::open_cpus() const {
  // A rank that is told to run one thread has no use for a second core.
  if (!may_grow() || !rules_->width_is_open || rules_->sets_threads_from == 1) return std::nullopt;
  return allowed_;
}

std::vector<Assignment> NodeMapper::fill_shares(uint32_t count, uint32_t job_size) const {
  if (gpus_of_each_rank(*rules_->layout) != 0) {
    std::vector<Assignment> assignments = fill_objects(count);
    grow_to_gpu_shares(assignments);
    return assignments;
  }
  if (rules_->shares_hosts_from == 0 || job_size < rules_->shares_hosts_from)
    return fill_objects(count);
  NodeMapper wider = *this;
  wider.width_ = std::max(width_, static_cast<uint32_t>(units_.size() / count));
  return wider.fill_objects(count);
}

// Widens each rank to the cores that belong to its seats on its GPUs. If too few of those cores are
// free, as when another job holds them, the rank keeps the units that it has.
void NodeMapper::grow_to_gpu_shares(std::vector<Assignment>& assignments) const {
  const GpuUnits& visible = visible_gpus_.units();
  const std::map<GpuUnit, CpuSet> shares = share_cores_among_gpus(
      topology(), objects_within(topology(), rules_->unit, allowed_),
      rules_->has_grant ? node_->granted_gpus & cards_of(visible) : node_->granted_gpus, visible);
  const auto count_units = [&](const CpuSet& cpus) {
    return objects_within(topology(), rules_->unit, cpus).size();
  };
  std::map<GpuUnit, std::vector<CpuSet>> free_parts;
  for (const auto& [gpu, cpus] : shares) {
    std::vector<CpuSet>& parts = free_parts[gpu] =
        share_cores_among_seats(objects_within(topology(), rules_->unit, cpus),
                                std::max(rules_->layout->ranks_per_gpu(), 1U));
    for (CpuSet& part : parts) part &= usable_;
  }
  // Other jobs hold the cores of their seats, so a free seat is one with the most cores left.
  const auto take_part = [&](const GpuUnit& gpu) {
    std::vector<CpuSet>& parts = free_parts[gpu];
    const auto best = std::ranges::max_element(parts, {}, count_units);
    return best == parts.end() ? CpuSet() : std::exchange(*best, {});
  };
  std::vector<CpuSet> grown(assignments.size());
  CpuSet kept;
  for (size_t at = 0; at < grown.size(); ++at) {
    for (const GpuUnit& gpu : assignments[at].gpus) grown[at] |= take_part(gpu);
    if (count_units(grown[at]) >= width_) continue;
    grown[at] = {};
    kept |= assignments[at].own;
  }
  // Ranks that share a GPU keep to its cores in any case, so that those of other GPUs stay free.
  bool any_gains = rules_->layout->ranks_per_gpu() > 1;
  for (size_t at = 0; at < grown.size(); ++at) {
    grown[at] = grown[at].empty() ? assignments[at].own : grown[at] - kept;
    const size_t units = count_units(grown[at]);
    if (units < width_) return;
    any_gains = any_gains || units > width_;
  }
  for (size_t at = 0; any_gains && at < grown.size(); ++at)
    assignments[at].cpus = assignments[at].own = grown[at];
}

std::vector<CpuSet> NodeMapper::pin(uint32_t count) const {
  const v1::Layout& layout = *rules_->layout;
  const CpuSet untaken = usable_ - node_->taken;
  const CpuSet& cpus =
      untaken.size() < count * std::max(layout.domains().size(), 1U) ? usable_ : untaken;
  if (rules_->scheme == Rules::Scheme::kDomains)
    return pin_to_domains(topology(), cpus, layout.domains(), count);
  if (rules_->scheme == Rules::Scheme::kRuns)
    return pin_to_runs(topology(), cpus, layout.runs(), count);
  std::vector<CpuSet> pinned;
  pinned.reserve(count);
  for (size_t rank = 0; rank < count; ++rank)
    pinned.push_back(rules_->cpu_lists[rank % rules_->cpu_lists.size()]);
  return pinned;
}

std::vector<Assignment> NodeMapper::assign(uint32_t count, std::optional<uint32_t> job_size) const {
  std::vector<Assignment> assignments;
  if (rules_->scheme == Rules::Scheme::kObjects) {
    assignments = job_size && may_grow() ? fill_shares(count, *job_size) : fill_objects(count);
    if (rules_->pools_units) {
      CpuSet pool;
      for (const Assignment& assignment : assignments) pool |= assignment.own;
      for (Assignment& assignment : assignments) assignment.cpus = pool;
    }
  } else {
    GpuPool free_gpus = gpus_;
    for (const CpuSet& cpus : pin(count)) {
      const GpuUnits gpus =
          nearest_gpus(topology(), free_gpus.units(), cpus, gpus_of_each_rank(*rules_->layout));
      free_gpus.take(gpus);
      assignments.push_back({.cpus = cpus, .gpus = gpus, .own = cpus});
    }
  }
  if (const std::optional<Level> level = to_level(rules_->layout->numbering_level())) {
    for (Assignment& assignment : assignments)
      assignment.object = object_of(topology().objects(*level), assignment.own.front());
  }
  std::map<CpuSet, size_t> sharers;
  for (const Assignment& assignment : assignments) ++sharers[assignment.cpus];
  for (Assignment& assignment : assignments) {
    assignment.threads = rules_->threads_on(topology(), assignment.cpus, sharers[assignment.cpus]);
    assignment.gpu_seats = rules_->layout->ranks_per_gpu();
  }
  return assignments;
}

void take_gpus(const Assignment& assignment, NodeState& node) {
  node.taken_gpus.insert(assignment.gpus.begin(), assignment.gpus.end());
  if (assignment.gpu_seats != 0) node.own_seats.take(assignment.gpus, assignment.gpu_seats);
}

GpuPool pool_of_gpus(const v1::Layout& layout, const VisibleGpus& visible, const NodeState& node) {
  GpuPool pool;
  const uint32_t seats = layout.ranks_per_gpu();
  const GpuUnits open = units_apart_from(
      units_on(visible.units(), seats == 0 ? node.free_gpus : node.shareable_gpus),
      seats == 0 ? node.taken_gpus : units_apart_from(node.taken_gpus, node.own_seats.units()));
  GpuSeats taken = node.others_seats;
  taken += node.own_seats;
  for (const GpuUnit& unit : visible.in_order(open))
    pool.add(unit, seats == 0 ? 1 : taken.free_on(unit, seats));
  return pool;
}

Result<CpuSet> logical_cpus(const Topology& topology, const v1::LogicalCores& cores, Level unit) {
  std::vector<CpuSet> in_package;
  if (cores.has_package()) {
    const std::vector<CpuSet>& packages = topology.objects(Level::kPackage);
    if (cores.package() >= packages.size()) {
      return fail("it has no package {}, only 0-{}", cores.package(), packages.size() - 1);
    }
    in_package = objects_within(topology, unit, packages[cores.package()]);
  }
  const std::vector<CpuSet>& units = cores.has_package() ? in_package : topology.objects(unit);
  std::vector<IdRange> ranges =
      RANKD_TRY(parse_hardware_ranges(cores.cores(), "the list of cores"));
  if (ranges.empty()) ranges.push_back({0, static_cast<uint32_t>(units.size() - 1)});
  CpuSet cpus;
  for (const IdRange range : ranges) {
    if (range.last >= units.size()) {
      return fail("{} has no {} {}, only 0-{}",
                  cores.has_package() ? fmt::format("package {}", cores.package()) : "it",
                  level_name(unit), range.last, units.size() - 1);
    }
    for (uint32_t number = range.first; number <= range.last; ++number) cpus |= units[number];
  }
  return cpus;
}

Result<> check_granted(const NodeState& node, const CpuSet& cpus) {
  if (const CpuSet outside = cpus - node.granted; !outside.empty()) {
    return fail("CPU {} is outside the CPUs that the job has there ({})", outside.to_string(),
                node.granted.to_string());
  }
  return {};
}

}  // namespace rankd
