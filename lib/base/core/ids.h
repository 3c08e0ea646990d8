// A number with a type of its own, so that the compiler rejects, say, a rank where a CPU is
// expected.
#pragma once

#include <compare>
#include <cstdint>

namespace rankd {

template <typename Tag, typename Number = uint32_t>
struct Id {
  constexpr Id() = default;
  constexpr explicit Id(Number number) : value(number) {}
  constexpr auto operator<=>(const Id&) const = default;

  Number value = 0;
};

using JobId = Id<struct JobTag, uint64_t>;
using Rank = Id<struct RankTag>;
// A hardware thread as the kernel, taskset and LSF number it.
using OsCpu = Id<struct OsCpuTag>;
// A core in hwloc's order, as Open MPI's flags and rankfiles number it.
using LogicalCore = Id<struct LogicalCoreTag>;
// A NUMA node as the kernel numbers it.
using NumaNode = Id<struct NumaNodeTag>;
// A GPU as its vendor's runtime numbers it.
using Gpu = Id<struct GpuTag>;

}  // namespace rankd
