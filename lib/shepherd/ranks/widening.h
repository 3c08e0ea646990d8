// Which free cores a host's ranks get when their threads lack CPUs.
#pragma once

#include <cstddef>
#include <vector>

#include "lib/model/topology/topology.h"

namespace rankd {

// Gives each rank the same number of further cores from `free`, until the narrowest has `cores`, or
// too few are left for all. In each round a rank takes the core that shares the most with its own:
// a cache, a NUMA node or a package. Returns the ranks' masks in the same order.
std::vector<CpuSet> widen_evenly(const Topology& topology, std::vector<CpuSet> masks,
                                 const CpuSet& free, size_t cores);

}  // namespace rankd
