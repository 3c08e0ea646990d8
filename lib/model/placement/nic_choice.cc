#include "lib/model/placement/nic_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "lib/model/placement/nic_variables.h"

namespace rankd {
namespace {

// Some of one Topology's cards, in its order.
using Nics = std::vector<const Nic*>;

// The cards that jobs should use. They are all on one fabric, so that ranks can reach each other:
// the one whose working ports are the fastest together. Plain Ethernet counts only on a machine
// with no other card, since on any other it is likely to be the management network.
Nics usable_nics(const Topology& topology) {
  const bool has_fabric = std::ranges::any_of(
      topology.nics(), [](const Nic& nic) { return nic.fabric != Fabric::kEthernet; });
  std::map<Fabric, Nics> by_fabric;
  for (const Nic& nic : topology.nics()) {
    if (nic.is_up && has_fabric == (nic.fabric != Fabric::kEthernet))
      by_fabric[nic.fabric].push_back(&nic);
  }
  Nics best;
  uint64_t best_megabits = 0;
  for (auto& [fabric, nics] : by_fabric) {
    // A port that is much slower than its fabric's fastest is on another network.
    const uint32_t fastest = std::ranges::max(nics, {}, &Nic::megabits)->megabits;
    std::erase_if(nics, [&](const Nic* nic) { return nic->megabits < fastest / 2; });
    uint64_t megabits = 0;
    for (const Nic* nic : nics) megabits += nic->megabits;
    if (megabits < best_megabits) continue;
    best = nics;
    best_megabits = megabits;
  }
  return best;
}

// Chooses cards for the ranks of one kind of machine.
class NicChooser {
 public:
  NicChooser(const Topology& topology, bool is_task)
      : topology_(topology), usable_(usable_nics(topology)), is_task_(is_task) {}

  // The cards of each of a node's ranks.
  std::vector<Nics> choose(const std::vector<const v1::Binding*>& ranks) const {
    std::map<Nics, std::vector<NicUser>> by_nearest;
    for (size_t rank = 0; rank < ranks.size(); ++rank) add_users(rank, *ranks[rank], by_nearest);
    // Those with the least choice go first, and the others then prefer the cards that they left.
    std::vector<std::pair<Nics, std::vector<NicUser>>> groups(by_nearest.begin(), by_nearest.end());
    std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.first.size(); });
    std::vector<std::set<const Nic*>> chosen(ranks.size());
    std::map<const Nic*, size_t> loads;
    for (auto& [nics, users] : groups) {
      if (!is_task_) std::ranges::stable_sort(nics, {}, [&](const Nic* nic) { return loads[nic]; });
      for (size_t at = 0; at < users.size(); ++at) {
        const NicUser& user = users[at];
        for (const Nic* nic :
             is_task_ ? share_of(nics, user.place % nics.size(), std::min(user.places, nics.size()))
                      : share_of(nics, at, users.size())) {
          if (chosen[user.rank].insert(nic).second) ++loads[nic];
        }
      }
    }
    std::vector<Nics> lists;
    lists.reserve(chosen.size());
    for (const std::set<const Nic*>& nics : chosen) lists.emplace_back(nics.begin(), nics.end());
    return lists;
  }

 private:
  // A GPU of a rank, or the CPUs of a rank, in need of a card.
  struct NicUser {
    size_t rank = 0;
    // A sweep's task does not know the other tasks. It takes the share of the cards that goes with
    // its place among the machine's GPUs or cores, of which `places` have the same nearest cards.
    size_t place = 0;
    size_t places = 1;
  };

  // The cards of one of `users` users, who divide `nics` evenly. Neighbours share a card if there
  // are too few.
  static std::span<const Nic* const> share_of(const Nics& nics, size_t user, size_t users) {
    const size_t first = user * nics.size() / users;
    const size_t end = (user + 1) * nics.size() / users;
    return std::span(nics).subspan(first, std::max<size_t>(end - first, 1));
  }

  // The cards at the CPUs' own NUMA nodes, or else in their packages. A card that the machine lists
  // beside one cache serves that cache's whole NUMA node.
  Nics nearest_to(const CpuSet& cpus) const {
    const CpuSet packages = objects_around(topology_, Topology::Level::kPackage, cpus);
    Nics nearest;
    for (const CpuSet& around :
         {objects_around(topology_, Topology::Level::kNuma, cpus) & packages, packages}) {
      for (const Nic* nic : usable_) {
        if (nic->near_cpus && nic->near_cpus->intersects(around)) nearest.push_back(nic);
      }
      if (!nearest.empty()) break;
    }
    return nearest;
  }

  // The cards that have the most PCI bridges in common with the GPU. Without any, those near the
  // GPU's CPUs, which the rank's `cpus` narrow down if the GPU's place is vague.
  Nics nearest_to(const GpuDevice& gpu, const CpuSet& cpus) const {
    Nics nearest;
    ptrdiff_t most = 1;
    for (const Nic* nic : usable_) {
      const ptrdiff_t common =
          std::ranges::mismatch(gpu.bridges, nic->bridges).in1 - gpu.bridges.begin();
      if (common > most) nearest.clear();
      most = std::max(most, common);
      if (common == most) nearest.push_back(nic);
    }
    if (!nearest.empty()) return nearest;
    return nearest_to(gpu.near_cpus.intersects(cpus) ? gpu.near_cpus & cpus : gpu.near_cpus);
  }

  NicUser user_at(size_t rank, const GpuDevice& gpu) const {
    NicUser user{.rank = rank, .places = 0};
    const Nics nearest = is_task_ ? nearest_to(gpu, {}) : Nics();
    for (const GpuDevice& other : topology_.gpu_devices()) {
      if (!is_task_ || nearest_to(other, {}) != nearest) continue;
      if (&other == &gpu) user.place = user.places;
      ++user.places;
    }
    return user;
  }

  NicUser user_at(size_t rank, const CpuSet& cpus, const Nics& nearest) const {
    if (!is_task_) return {rank};
    CpuSet around = cpus;
    for (const Nic* nic : nearest) around |= nic->near_cpus.value_or(CpuSet());
    around = objects_around(topology_, Topology::Level::kNuma, around);
    size_t cores_before = 0;
    for (const CpuSet& core : topology_.objects(Topology::Level::kCore)) {
      if (core.intersects(cpus)) break;
      if (core.intersects(around)) ++cores_before;
    }
    const size_t width = std::max<size_t>(topology_.count_cores(cpus), 1);
    const size_t place = cores_before / width;
    return {rank, place, std::max(topology_.count_cores(around) / width, place + 1)};
  }

  void add_users(size_t rank, const v1::Binding& binding,
                 std::map<Nics, std::vector<NicUser>>& by_nearest) const {
    // The planner has just written these lists.
    const CpuSet cpus = CpuSet::parse(binding.cpus()).value_or(CpuSet());
    const GpuSet gpus = GpuSet::parse(binding.gpus()).value_or(GpuSet());
    bool is_served = false;
    for (const GpuDevice& gpu : topology_.gpu_devices()) {
      const Nics nearest = gpus.contains(gpu.number) ? nearest_to(gpu, cpus) : Nics();
      if (nearest.empty()) continue;
      by_nearest[nearest].push_back(user_at(rank, gpu));
      is_served = true;
    }
    if (const Nics nearest = is_served ? Nics() : nearest_to(cpus); !nearest.empty())
      by_nearest[nearest].push_back(user_at(rank, cpus, nearest));
  }

  const Topology& topology_;
  Nics usable_;
  bool is_task_;
};

v1::Binding with_nics(v1::Binding binding, const Topology& topology, const Nics& nics) {
  if (nics.empty()) return binding;
  for (const Nic* nic : nics)
    binding.mutable_nics()->append(binding.nics().empty() ? "" : ",").append(nic->name);
  for (std::string& entry : variables_for_nics(topology, nics))
    binding.add_nic_environment(std::move(entry));
  return binding;
}

void add_nic_notices(const v1::JobSpec& spec, v1::Plan& plan) {
  RankSet without;
  for (const v1::NodePlan& node : plan.nodes()) {
    for (int local = 0; local < node.ranks_size(); ++local) {
      if (plan.bindings(static_cast<int>(node.bindings(local))).nics().empty())
        without.insert(Rank(node.ranks(local)));
    }
  }
  if (!without.empty()) {
    constexpr size_t kMostRangesShown = 8;
    plan.add_notices(fmt::format(
        "no working network card is near {}, so --nic sets nothing there",
        without.ranges().size() > kMostRangesShown
            ? fmt::format("{} ranks", without.size())
            : fmt::format("rank{} {}", without.size() == 1 ? "" : "s", without.to_string())));
  }
  Environment environment;
  environment.put_all(spec.environment());
  for (const v1::App& app : spec.apps()) environment.put_all(app.environment());
  drop_enclosing_nic_variables(environment);
  std::set<std::string_view> kept;
  for (const v1::Binding& binding : plan.bindings()) {
    for (const std::string& entry : binding.nic_environment())
      kept.insert(find_users_choice(entry, environment));
  }
  kept.erase("");
  if (!kept.empty()) {
    plan.add_notices(fmt::format("{} {} set, and --nic does not overrule {}", fmt::join(kept, ", "),
                                 kept.size() == 1 ? "is" : "are",
                                 kept.size() == 1 ? "it" : "them"));
  }
}

}  // namespace

void choose_nics(const v1::JobSpec& spec, const ClusterOffer& offer, v1::Plan& plan) {
  std::unordered_map<std::string_view, const Topology*> topologies;
  for (const NodeOffer& node : offer.nodes) topologies[node.name] = node.topology.get();
  const auto plain = std::move(*plan.mutable_bindings());
  plan.clear_bindings();
  std::unordered_map<std::string, uint32_t> numbers;
  // Nodes with the same hardware and bindings are worked out once.
  std::map<std::pair<const Topology*, std::vector<uint32_t>>, std::vector<uint32_t>> known;
  for (v1::NodePlan& node : *plan.mutable_nodes()) {
    const Topology& topology = *topologies.at(node.host());
    const auto [entry, fresh] =
        known.try_emplace({&topology, {node.bindings().begin(), node.bindings().end()}});
    if (fresh) {
      std::vector<const v1::Binding*> ranks;
      for (const uint32_t number : node.bindings())
        ranks.push_back(&plain[static_cast<int>(number)]);
      for (size_t rank = 0;
           const Nics& nics : NicChooser(topology, spec.has_task()).choose(ranks)) {
        v1::Binding binding = with_nics(*ranks[rank++], topology, nics);
        const auto [number, is_new] =
            numbers.try_emplace(binding.SerializeAsString(), plan.bindings_size());
        if (is_new) *plan.add_bindings() = std::move(binding);
        entry->second.push_back(number->second);
      }
    }
    node.mutable_bindings()->Assign(entry->second.begin(), entry->second.end());
  }
  add_nic_notices(spec, plan);
}

}  // namespace rankd
