// Chooses extra cores for a host's ranks when their threads outnumber their CPUs.
#pragma once

#include <cstddef>
#include <vector>

#include "lib/model/topology/topology.h"

namespace rankd {

// Gives each rank the same number of further cores from `free`, until the narrowest rank has
// `cores` or too few are left for all. In each round, a rank takes the free core that is closest to
// its own: in the same cache, NUMA node or package. Returns the new masks in the order of `masks`.
std::vector<CpuSet> widen_evenly(const Topology& topology, std::vector<CpuSet> masks,
                                 const CpuSet& free, size_t cores);

}  // namespace rankd
