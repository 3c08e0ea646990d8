// Upper limits on the numbers in a request. They lie far above real use, and keep a mistake from
// exhausting memory.
#pragma once

#include <cstdint>

namespace rankd {

inline constexpr uint32_t kMaxRanks = 1U << 24;
// PMIx numbers a host's ranks in 16 bits.
inline constexpr uint32_t kMaxRanksPerHost = 65'535;
// The highest number that a CPU, core, NUMA node or GPU may have. Also the most of each that one
// rank may ask for.
inline constexpr uint32_t kMaxHardwareNumber = 65'535;

}  // namespace rankd
