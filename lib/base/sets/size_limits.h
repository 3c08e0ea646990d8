// The limits of a request. They lie far above real use, and keep a mistake from exhausting memory.
#pragma once

#include <cstdint>

namespace rankd {

inline constexpr uint32_t kMaxRanks = 1U << 24;
// PMIx numbers a host's ranks in 16 bits.
inline constexpr uint32_t kMaxRanksPerHost = 65'535;
// The highest number of a CPU, core, NUMA node or GPU, and the most of them that one rank may have.
inline constexpr uint32_t kMaxHardwareNumber = 65'535;

}  // namespace rankd
