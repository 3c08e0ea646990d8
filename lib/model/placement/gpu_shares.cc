#include "lib/model/placement/gpu_shares.h"

#include <algorithm>
#include <iterator>
#include <span>

namespace rankd {
namespace {

using Cores = std::vector<CpuSet>;

// Cards that are near the same CPUs.
struct Neighbours {
  CpuSet near_cpus;
  std::vector<Gpu> cards;
};

// Divides `cores` into `count` runs of equal length, and returns the run at `position`. Left-over
// cores belong to no run.
std::span<const CpuSet> even_run(std::span<const CpuSet> cores, size_t position, size_t count) {
  const size_t length = cores.size() / count;
  return cores.subspan(position * length, length);
}

// Groups the cards by their nearby CPUs. The groups with the fewest CPUs come first, so that a
// wider group does not take their cores.
std::vector<Neighbours> group_cards(const Topology& topology, const GpuSet& cards) {
  std::vector<Neighbours> groups;
  for (const GpuDevice& gpu : topology.gpu_devices()) {
    if (!cards.contains(gpu.number)) continue;
    auto group = std::ranges::find(groups, gpu.near_cpus, &Neighbours::near_cpus);
    if (group == groups.end()) group = groups.insert(groups.end(), {gpu.near_cpus});
    group->cards.push_back(gpu.number);
  }
  std::ranges::sort(groups, {}, [](const Neighbours& group) {
    return std::pair(group.near_cpus.size(), group.near_cpus);
  });
  return groups;
}

void deal_cores(const Cores& cores, const std::vector<Gpu>& cards, std::map<Gpu, Cores>& shares) {
  for (size_t at = 0; at < cards.size(); ++at) {
    const std::span<const CpuSet> run = even_run(cores, at, cards.size());
    shares[cards[at]].assign(run.begin(), run.end());
  }
}

std::map<Gpu, Cores> share_among_cards(const Topology& topology, const Cores& cores,
                                       const GpuSet& cards) {
  std::map<Gpu, Cores> shares;
  std::vector<Gpu> all_cards;
  CpuSet dealt;
  bool all_are_near = true;
  for (const Neighbours& group : group_cards(topology, cards)) {
    const CpuSet left = group.near_cpus - dealt;
    Cores near;
    std::ranges::copy_if(cores, std::back_inserter(near),
                         [&](const CpuSet& core) { return left.contains(core.front()); });
    deal_cores(near, group.cards, shares);
    dealt |= left;
    all_are_near = all_are_near && !near.empty();
    std::ranges::copy(group.cards, std::back_inserter(all_cards));
  }
  if (!all_are_near) deal_cores(cores, all_cards, shares);
  return shares;
}

}  // namespace

std::map<GpuUnit, CpuSet> share_cores_among_gpus(const Topology& topology,
                                                 const std::vector<CpuSet>& cores,
                                                 const GpuSet& cards, const GpuUnits& units) {
  std::map<GpuUnit, CpuSet> shares;
  for (const auto& [card, its_cores] : share_among_cards(topology, cores, cards)) {
    GpuSet one_card;
    one_card.insert(card);
    const GpuUnits parts = units_on(units, one_card);
    for (size_t position = 0; const GpuUnit& part : parts) {
      for (const CpuSet& core : even_run(its_cores, position++, parts.size())) shares[part] |= core;
    }
  }
  return shares;
}

std::vector<CpuSet> share_cores_among_seats(const std::vector<CpuSet>& cores, uint32_t seats) {
  std::vector<CpuSet> parts(seats);
  for (uint32_t seat = 0; seat < seats; ++seat) {
    for (const CpuSet& core : even_run(cores, seat, seats)) parts[seat] |= core;
  }
  return parts;
}

}  // namespace rankd
