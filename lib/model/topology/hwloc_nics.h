// Network cards in hwloc's XML, both in what lstopo saves and in what a node sends.
#pragma once

#include <hwloc.h>

#include <string>
#include <vector>

#include "lib/model/topology/nic.h"

namespace rankd {

// The network cards of a machine that was loaded from XML.
std::vector<Nic> listed_nics(hwloc_topology_t machine);

// Appends an object that listed_nics() reads back whole, wherever it stands in the machine.
void write_nic(const Nic& nic, std::string& xml);

}  // namespace rankd
