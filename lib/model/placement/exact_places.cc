#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/placement/mapping.h"
#include "lib/model/placement/pinning.h"

namespace rankd {
namespace {

// The cards on which `left` and `right` have some hardware in common.
GpuSet shared_cards(const GpuUnits& left, const GpuUnits& right) {
  GpuUnits shared = right;
  for (const GpuUnit& unit : units_apart_from(right, left)) shared.erase(unit);
  return cards_of(shared);
}

// The work of place_exactly(). Rankfiles repeat a few lines over many hosts, so each distinct place
// on each kind of node is worked out once.
class ExactPlacer {
 public:
  ExactPlacer(const v1::JobSpec& spec, PlanBuilder& builder)
      : placement_(spec.placement()), builder_(builder), hosts_(builder.selection().hosts.size()) {}

  Result<> place_app(const Rules& rules, uint32_t size) {
    std::vector<MappedRank> ranks;
    ranks.reserve(size);
    known_.clear();
    for (uint32_t rank = builder_.size(); ranks.size() < size; ++rank) {
      const HostIndex host = builder_.selection().job_sequence[rank];
      Result<uint32_t> binding = place(rules, rank, host);
      if (!binding) {
        return fail_as(binding.error().kind, "rank {} on {}: {}", rank,
                       builder_.selection().hosts[host].name, binding.error().message);
      }
      ranks.push_back({.host = host, .binding = *binding});
    }
    builder_.add_app(ranks);
    return {};
  }

  void finish() {
    std::map<std::pair<const NodeState*, std::vector<uint32_t>>, const NodeState*> known;
    for (const HostIndex index : builder_.used_hosts()) {
      HostWork& host = hosts_[index];
      const auto [entry, fresh] = known.try_emplace({host.state, host.assignments});
      if (fresh) {
        std::vector<Assignment> assignments;
        assignments.reserve(host.assignments.size());
        for (const uint32_t assignment : host.assignments)
          assignments.push_back(assignments_[assignment].assignment);
        entry->second = builder_.state_after(*host.state, assignments);
      }
      builder_.set_state(index, entry->second);
    }
  }

 private:
  struct Placed {
    Assignment assignment;
    uint32_t binding = 0;
  };

  using EarlierGpus = std::pair<GpuUnits, GpuSeats>;

  struct HostWork {
    const NodeState* state = nullptr;
    // Positions in assignments_, and the ranks that have them.
    std::vector<uint32_t> assignments;
    std::vector<uint32_t> ranks;
    CpuSet taken;
    // `state` with the GPUs that the ranks have taken. Null while they have none.
    std::unique_ptr<NodeState> with_gpus;

    const NodeState& gpu_state() const { return with_gpus ? *with_gpus : *state; }
  };

  Result<uint32_t> place(const Rules& rules, uint32_t rank, HostIndex index) {
    HostWork& host = hosts_[index];
    if (host.state == nullptr) host.state = RANKD_TRY(builder_.state_of(index));
    RANKD_TRY(check_slots(builder_.selection().hosts[index], host.ranks.size() + 1));
    v1::RankPlace wanted = placement_.ranks(static_cast<int>(rank));
    wanted.clear_host();
    // A rank's GPUs may depend on those that earlier ranks took.
    const NodeState& before = host.gpu_state();
    EarlierGpus earlier;
    if (gpus_of_each_rank(*rules.layout) != 0) earlier = {before.taken_gpus, before.own_seats};
    const auto [entry, fresh] =
        known_.try_emplace({host.state, wanted.SerializeAsString(), std::move(earlier)},
                           static_cast<uint32_t>(assignments_.size()));
    if (fresh) assignments_.push_back(RANKD_TRY(work_out(rules, wanted, host)));
    const Placed& placed = assignments_[entry->second];
    if (!placement_.oversubscribe() &&
        (host.taken.intersects(placed.assignment.own) ||
         (placed.assignment.gpu_seats == 0 &&
          !shared_cards(before.taken_gpus, placed.assignment.gpus).empty()))) {
      return clash(host, placed.assignment);
    }
    host.taken |= placed.assignment.own;
    if (!placed.assignment.gpus.empty()) {
      if (!host.with_gpus) host.with_gpus = std::make_unique<NodeState>(*host.state);
      take_gpus(placed.assignment, *host.with_gpus);
    }
    host.assignments.push_back(entry->second);
    host.ranks.push_back(rank);
    return placed.binding;
  }

  Result<> check_slots(const SelectedHost& host, size_t ranks) const {
    if (ranks > kMaxRanksPerHost) return fail("a host may have at most {} ranks", kMaxRanksPerHost);
    if (host.max_slots != 0 && ranks > host.max_slots)
      return fail("the host's max_slots is {}", host.max_slots);
    for (const uint32_t slots : {host.slots, host.granted_slots}) {
      if (slots != 0 && ranks > slots && !placement_.oversubscribe()) {
        return fail("the host has only {} slot{}; give it more or pass --oversubscribe", slots,
                    slots == 1 ? "" : "s");
      }
    }
    return {};
  }

  Failure clash(const HostWork& host, const Assignment& assignment) const {
    for (size_t at = 0;; ++at) {
      const Assignment& other = assignments_[host.assignments[at]].assignment;
      const CpuSet cpus = other.own & assignment.own;
      const GpuSet gpus =
          assignment.gpu_seats == 0 ? shared_cards(other.gpus, assignment.gpus) : GpuSet();
      if (cpus.empty() && gpus.empty()) continue;
      return fail("rank {} already has {}; pass --oversubscribe to share it", host.ranks[at],
                  cpus.empty() ? "GPU " + gpus.to_string() : "CPU " + cpus.to_string());
    }
  }

  static Result<CpuSet> cpus_of(const Rules& rules, const v1::RankPlace& place,
                                const NodeState& node) {
    CpuSet cpus = RANKD_TRY(parse_hardware_set<CpuSet>(place.cpus(), "its CPUs"));
    RANKD_TRY(check_granted(node, cpus));
    for (const v1::LogicalCores& cores : place.cores()) {
      const Level unit =
          rules.layout->hardware_threads() && !cores.has_package() ? Level::kThread : Level::kCore;
      const CpuSet listed = RANKD_TRY(logical_cpus(*node.topology, cores, unit));
      // A listed core is usable if one of its threads is granted, and "all cores" means all that
      // the job is granted.
      const std::vector<CpuSet> needed = cores.cores().empty()
                                             ? std::vector{listed}
                                             : objects_within(*node.topology, unit, listed);
      for (const CpuSet& part : needed) {
        if (!part.intersects(node.granted)) RANKD_TRY(check_granted(node, part));
      }
      cpus |= listed & node.granted;
    }
    if (cpus.empty()) return fail("it has no CPUs, while other ranks do");
    if (cpus.intersects(rules.excluded_cpus))
      return fail("CPU {} is excluded", (cpus & rules.excluded_cpus).to_string());
    if (!node.free.includes(cpus)) return fail_as(ErrorKind::kBusy, "another job holds its CPUs");
    return cpus;
  }

  static Result<GpuUnits> gpus_of(const Rules& rules, const v1::RankPlace& place,
                                  const HostWork& host, const CpuSet& cpus,
                                  const VisibleGpus& visible) {
    const NodeState& node = *host.state;
    const GpuUnits granted = units_on(visible.units(), node.granted_gpus);
    const GpuSet named = RANKD_TRY(parse_hardware_set<GpuSet>(place.gpus(), "its GPUs"));
    if (const GpuSet outside = named - cards_of(granted); !outside.empty()) {
      return fail("GPU {} is not one that the job may use there", outside.to_string());
    }
    GpuUnits gpus = units_on(granted, named);
    const GpuPool pool = pool_of_gpus(*rules.layout, visible, host.gpu_state());
    const uint32_t count = named.empty() ? gpus_of_each_rank(*rules.layout) : 0;
    if (named.empty()) gpus = nearest_gpus(*node.topology, pool.units(), cpus, count);
    if (const uint32_t seats = rules.layout->ranks_per_gpu(); seats != 0) {
      const auto is_full = [&](const GpuUnit& gpu) { return pool.free_on(gpu) == 0; };
      if (!gpus.empty() && std::ranges::none_of(gpus, is_full)) return gpus;
      return fail_as(ErrorKind::kBusy, "each GPU takes {}, and {} room left there",
                     counted(seats, "rank"),
                     named.empty() ? "none has" : fmt::format("GPU {} has no", named.to_string()));
    }
    if (gpus.size() < count || !node.free_gpus.includes(named)) {
      return fail_as(ErrorKind::kBusy, "the job may use only {} GPUs there", granted.size());
    }
    return gpus;
  }

  Result<Placed> work_out(const Rules& rules, const v1::RankPlace& place, const HostWork& host) {
    const NodeState& node = *host.state;
    const v1::Layout& layout = *rules.layout;
    Assignment assignment{.cpus = RANKD_TRY(cpus_of(rules, place, node))};
    assignment.own = assignment.cpus;
    VisibleGpus visible;
    if (!place.gpus().empty() || gpus_of_each_rank(layout) != 0) {
      assignment.gpu_seats = layout.ranks_per_gpu();
      visible = RANKD_TRY(VisibleGpus::find(*node.topology, node.gpu_grant, rules.environment));
      assignment.gpus = RANKD_TRY(gpus_of(rules, place, host, assignment.cpus, visible));
    }
    MemoryRequest memory{layout.mem_policy()};
    if (!layout.has_mem_policy()) {
      if (!v1::MemoryPolicy_IsValid(place.mem_policy()))
        return fail("its memory policy is unknown");
      memory = {place.mem_policy(),
                RANKD_TRY(parse_hardware_set<NumaSet>(place.mems(), "its NUMA nodes"))};
      if (memory.policy == v1::MEMORY_POLICY_NONE && !memory.nodes.empty())
        memory.policy = v1::MEMORY_POLICY_BIND;
    }
    if (layout.has_unpinned()) assignment.cpus = node.free - rules.excluded_cpus;
    assignment.threads = rules.threads_on(*node.topology, assignment.cpus, 1);
    const auto binding =
        RANKD_TRY(builder_.add_binding(node, assignment, !layout.has_unpinned(), memory, visible));
    return Placed{assignment, binding};
  }

  const v1::Placement& placement_;
  PlanBuilder& builder_;
  std::vector<HostWork> hosts_;
  std::vector<Placed> assignments_;
  std::map<std::tuple<const NodeState*, std::string, EarlierGpus>, uint32_t> known_;
};

}  // namespace

Result<> place_exactly(const v1::JobSpec& spec, PlanBuilder& builder) {
  const auto places = static_cast<uint32_t>(spec.placement().ranks_size());
  ExactPlacer placer(spec, builder);
  for (int app = 0; app < spec.apps_size(); ++app) {
    const uint32_t left = places - builder.size();
    const uint32_t size = spec.apps(app).placement().size();
    if (size > left || left == 0)
      return fail("rank {} has no place: they are given for ranks 0-{} only", places, places - 1);
    RANKD_TRY(
        placer.place_app(RANKD_TRY(Rules::make(spec, static_cast<size_t>(app), Fallback::kNone)),
                         size == 0 ? left : size));
  }
  placer.finish();
  return {};
}

}  // namespace rankd
