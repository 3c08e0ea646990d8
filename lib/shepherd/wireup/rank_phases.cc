#include "lib/shepherd/wireup/rank_phases.h"

#include <algorithm>
#include <array>

namespace rankd {

void RankPhases::connect(Rank rank) {
  phases_[*map_.local_rank(rank)] = v1::PHASE_CONNECTED;
  any_connected_ = true;
}

void RankPhases::set_in_fence(const RankSet& members, bool in_fence) {
  const v1::Phase before = in_fence ? v1::PHASE_CONNECTED : v1::PHASE_IN_FENCE;
  const v1::Phase after = in_fence ? v1::PHASE_IN_FENCE : v1::PHASE_CONNECTED;
  for (uint32_t local = 0; local < phases_.size(); ++local) {
    if (phases_[local] == before && members.contains(map_.rank(local))) phases_[local] = after;
  }
}

size_t RankPhases::count_connected() const {
  return std::ranges::count(phases_, v1::PHASE_CONNECTED) +
         std::ranges::count(phases_, v1::PHASE_IN_FENCE);
}

v1::JobEvent::NodeProgress RankPhases::describe() const {
  std::array<RankSet, v1::Phase_ARRAYSIZE> sets;
  for (uint32_t local = 0; local < phases_.size(); ++local) {
    sets.at(phases_[local]).insert(map_.rank(local));
  }
  v1::JobEvent::NodeProgress progress;
  for (const RankSet& set : sets) progress.add_phases(set.to_string());
  return progress;
}

}  // namespace rankd
