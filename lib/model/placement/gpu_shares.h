// Divides a host's cores among its GPUs. A GPU's share does not depend on which jobs run, so jobs
// on different GPUs never want the same cores.
#pragma once

#include <map>
#include <vector>

#include "lib/model/placement/gpu_choice.h"

namespace rankd {

// Gives each of `cards` as many of the `cores` near it as its neighbours get, and divides a card's
// share among those of its tiles that are in `units`. If a card has no core near it, all the cores
// are divided among all the cards.
std::map<GpuUnit, CpuSet> share_cores_among_gpus(const Topology& topology,
                                                 const std::vector<CpuSet>& cores,
                                                 const GpuSet& cards, const GpuUnits& units);

// Divides a GPU's `cores` evenly among its seats. The parts are empty if there are too few cores.
std::vector<CpuSet> share_cores_among_seats(const std::vector<CpuSet>& cores, uint32_t seats);

}  // namespace rankd
