#include "lib/model/placement/gpu_seats.h"

#include <algorithm>

namespace rankd {

GpuSeats GpuSeats::of(const v1::NodePlan& node_plan) {
  GpuSeats seats;
  for (const v1::SharedGpu& gpu : node_plan.shared_gpus()) {
    const GpuUnit unit{Gpu(gpu.gpu()), gpu.has_tile() ? std::optional(gpu.tile()) : std::nullopt};
    seats.ranks_[{unit, std::max(gpu.seats(), 1U)}] += gpu.ranks();
  }
  return seats;
}

void GpuSeats::write(v1::NodePlan& node_plan) const {
  for (const auto& [place, ranks] : ranks_) {
    const auto& [unit, seats] = place;
    v1::SharedGpu& gpu = *node_plan.add_shared_gpus();
    gpu.set_gpu(unit.card.value);
    if (unit.tile) gpu.set_tile(*unit.tile);
    gpu.set_ranks(ranks);
    gpu.set_seats(seats);
  }
}

void GpuSeats::take(const GpuUnits& units, uint32_t seats) {
  for (const GpuUnit& unit : units) ++ranks_[{unit, seats}];
}

GpuSeats& GpuSeats::operator+=(const GpuSeats& more) {
  for (const auto& [place, ranks] : more.ranks_) ranks_[place] += ranks;
  return *this;
}

GpuSeats GpuSeats::on(const GpuSet& cards) const {
  GpuSeats kept = *this;
  std::erase_if(kept.ranks_,
                [&](const auto& entry) { return !cards.contains(entry.first.first.card); });
  return kept;
}

GpuUnits GpuSeats::units() const {
  GpuUnits units;
  for (const auto& [place, ranks] : ranks_) units.insert(place.first);
  return units;
}

uint32_t GpuSeats::free_on(const GpuUnit& unit, uint32_t seats) const {
  uint32_t free = seats;
  for (const auto& [place, ranks] : ranks_) {
    if (!share_hardware(place.first, unit)) continue;
    if (place.second != seats) return 0;
    free -= std::min(free, ranks);
  }
  return free;
}

double GpuSeats::share_of(const GpuDevice& card) const {
  double share = 0;
  for (const auto& [place, ranks] : ranks_) {
    const auto& [unit, seats] = place;
    if (unit.card == card.number)
      share += static_cast<double>(ranks) / seats / (unit.tile ? card.tiles : 1);
  }
  return std::min(share, 1.0);
}

void GpuPool::add(const GpuUnit& unit, uint32_t free_seats) {
  if (free_seats == 0) return;
  units_.push_back(unit);
  free_seats_[unit] = free_seats;
}

void GpuPool::take(const GpuUnits& units) {
  for (const GpuUnit& unit : units) {
    if (free_on(unit) != 0 && --free_seats_[unit] == 0) std::erase(units_, unit);
  }
}

std::vector<GpuUnit> GpuPool::best_for(uint32_t ranks) const {
  std::vector<GpuUnit> best = units_;
  std::ranges::stable_sort(best, {}, [&](const GpuUnit& unit) {
    const uint32_t free = free_on(unit);
    return free < ranks ? std::pair(true, ranks - free) : std::pair(false, free - ranks);
  });
  return best;
}

uint32_t GpuPool::free_on(const GpuUnit& unit) const {
  const auto found = free_seats_.find(unit);
  return found == free_seats_.end() ? 0 : found->second;
}

size_t GpuPool::count_seats() const {
  size_t count = 0;
  for (const auto& [unit, free] : free_seats_) count += free;
  return count;
}

}  // namespace rankd
