// The complete hwloc topology of this machine, which MPI libraries expect from their launcher.
#pragma once

#include <string>

#include "lib/model/topology/hwloc_machine.h"
#include "lib/model/topology/topology.h"

namespace rankd {

// Discovers the machine. MPI libraries choose a network card by its place in the topology, but
// finding devices takes most of the time.
Result<HwlocMachine> discover_full_machine(Topology::Devices devices);

// A daemon saves the topology as hwloc XML, and its shepherds load the file. A node thus discovers
// its hardware once, and not for each job.
Result<> save_full_machine(const std::string& path);
Result<HwlocMachine> load_full_machine(const std::string& path);

}  // namespace rankd
