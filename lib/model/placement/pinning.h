// The bindings of Intel MPI and MPICH, which look at all of a host's ranks at once. Each function
// gives the CPUs of `count` ranks inside `cpus`, and wraps round when there are too few.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/model/placement/rules.h"

namespace rankd {

// The parts of the objects of `level` that lie in `cpus`, less the empty ones.
std::vector<CpuSet> objects_within(const Topology& topology, Level level, const CpuSet& cpus);

std::vector<CpuSet> pin_to_domains(const Topology& topology, const CpuSet& cpus,
                                   const v1::DomainPinning& pinning, uint32_t count);
// How many ranks get a domain of their own, and a core at least.
size_t count_domains(const Topology& topology, const CpuSet& cpus,
                     const v1::DomainPinning& pinning);

std::vector<CpuSet> pin_to_runs(const Topology& topology, const CpuSet& cpus,
                                const v1::RunPinning& pinning, uint32_t count);

}  // namespace rankd
