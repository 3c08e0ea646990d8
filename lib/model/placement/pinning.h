// Binding in the manner of Intel MPI and MPICH, which consider all of a host's ranks at once. Each
// pin_ function returns the CPUs of `count` ranks inside `cpus`, and wraps round when there are too
// few CPUs.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/model/placement/rules.h"

namespace rankd {

// The intersections of `cpus` with each object of `level`. Empty ones are left out.
std::vector<CpuSet> objects_within(const Topology& topology, Level level, const CpuSet& cpus);
// The position of the object that has `cpu`, or the number of objects if none has.
uint32_t object_of(const std::vector<CpuSet>& objects, OsCpu cpu);

std::vector<CpuSet> pin_to_domains(const Topology& topology, const CpuSet& cpus,
                                   const v1::DomainPinning& pinning, uint32_t count);
// How many ranks can each have a domain of their own with at least one core.
size_t count_domains(const Topology& topology, const CpuSet& cpus,
                     const v1::DomainPinning& pinning);

std::vector<CpuSet> pin_to_runs(const Topology& topology, const CpuSet& cpus,
                                const v1::RunPinning& pinning, uint32_t count);

}  // namespace rankd
