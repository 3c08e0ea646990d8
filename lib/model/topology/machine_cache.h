// Keeps the full topology from one of a user's runs to the next, on a host that has no daemon to do
// so. The cache is one private file for each user and host. It counts only while the machine has
// the same boot, CPUs, memory nodes and devices.
#pragma once

#include "lib/model/topology/hwloc_machine.h"

namespace rankd {

// Names the folder in which each user's cache folder is made. An empty value turns the cache off.
inline constexpr const char* kCacheRootVariable = "RANKD_CACHE_DIR";

// Loads the topology from the cache, or else discovers it and fills the cache. A cache that cannot
// be used is no error.
Result<HwlocMachine> recall_full_machine();

}  // namespace rankd
