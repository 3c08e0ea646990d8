// Under Layout.ranks_per_gpu a GPU has that many seats, and each rank takes one. The ranks of one
// user's jobs may sit on the same GPU if all of those jobs ask for the same number of seats.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lib/model/placement/gpu_choice.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// The seats that some ranks have taken on the GPUs of one node.
class GpuSeats {
 public:
  auto operator<=>(const GpuSeats&) const = default;

  static GpuSeats of(const v1::NodePlan& node_plan);
  void write(v1::NodePlan& node_plan) const;

  // Adds one rank to each of `units`, which have `seats` seats each.
  void take(const GpuUnits& units, uint32_t seats);
  GpuSeats& operator+=(const GpuSeats& more);

  // The seats that are taken on `cards`.
  GpuSeats on(const GpuSet& cards) const;
  // The GPUs on which a seat is taken.
  GpuUnits units() const;
  // How many more ranks the GPU takes of a job that asks for `seats` seats.
  uint32_t free_on(const GpuUnit& unit, uint32_t seats) const;
  // The part of the card that the taken seats are, from 0 to 1.
  double share_of(const GpuDevice& card) const;

 private:
  // The number of ranks, by their GPU and the number of seats that they asked for.
  std::map<std::pair<GpuUnit, uint32_t>, uint32_t> ranks_;
};

// The GPUs of one node that a program's ranks can still be given. A GPU that a rank gets for itself
// has one seat.
class GpuPool {
 public:
  // Offers a GPU after those that were added before it. Does nothing if `free_seats` is 0.
  void add(const GpuUnit& unit, uint32_t free_seats);
  // Takes one seat of each of `units`.
  void take(const GpuUnits& units);

  // The GPUs that have a free seat.
  const std::vector<GpuUnit>& units() const { return units_; }
  // The same, with those first that have room for all of `ranks` and the fewest seats to spare. So
  // ranks that belong together stay together, and few GPUs are in use.
  std::vector<GpuUnit> best_for(uint32_t ranks) const;
  uint32_t free_on(const GpuUnit& unit) const;
  size_t count_seats() const;

 private:
  std::vector<GpuUnit> units_;
  std::map<GpuUnit, uint32_t> free_seats_;
};

}  // namespace rankd
