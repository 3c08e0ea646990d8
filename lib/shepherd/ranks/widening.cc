#include "lib/shepherd/ranks/widening.h"

#include <algorithm>

namespace rankd {
namespace {

// The distance between two CPUs: the number of CPUs in the smallest object that contains both.
size_t distance_between(const Topology& topology, OsCpu one, OsCpu other) {
  using enum Topology::Level;
  size_t smallest = topology.cpus().size();
  for (const Topology::Level level : {kL2, kL3, kNuma, kDie, kPackage}) {
    for (const CpuSet& object : topology.objects(level)) {
      if (object.contains(one) && object.contains(other))
        smallest = std::min(smallest, object.size());
    }
  }
  return smallest;
}

}  // namespace

std::vector<CpuSet> widen_evenly(const Topology& topology, std::vector<CpuSet> masks,
                                 const CpuSet& free, size_t cores) {
  if (masks.empty()) return masks;
  std::vector<CpuSet> spare;
  for (const CpuSet& core : topology.objects(Topology::Level::kCore)) {
    if (core.intersects(free)) spare.push_back(core & free);
  }
  size_t narrowest = cores;
  for (const CpuSet& mask : masks) narrowest = std::min(narrowest, topology.count_cores(mask));
  const size_t rounds = std::min(cores - narrowest, spare.size() / masks.size());

  // For each rank, the spare cores from the nearest to the farthest.
  std::vector<std::vector<std::pair<size_t, size_t>>> choices(masks.size());
  for (size_t rank = 0; rank < masks.size() && rounds > 0; ++rank) {
    for (size_t core = 0; core < spare.size(); ++core)
      choices[rank].emplace_back(
          distance_between(topology, masks[rank].front(), spare[core].front()), core);
    std::ranges::sort(choices[rank]);
  }
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t rank = 0; rank < masks.size(); ++rank) {
      const auto nearest = std::ranges::find_if(
          choices[rank], [&](const auto& choice) { return !spare[choice.second].empty(); });
      masks[rank] |= std::exchange(spare[nearest->second], {});
    }
  }
  return masks;
}

}  // namespace rankd
