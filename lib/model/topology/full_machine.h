// All that hwloc knows of this machine, which is what MPI libraries want from their launcher.
#pragma once

#include <string>

#include "lib/model/topology/hwloc_machine.h"
#include "lib/model/topology/topology.h"

namespace rankd {

// Libraries choose a network card by its place in the topology. Finding devices is most of the
// work.
Result<HwlocMachine> discover_full_machine(Topology::Devices devices);

// A daemon saves the machine as hwloc XML and its shepherds load that, so a node discovers its
// hardware once and not for each job.
Result<> save_full_machine(const std::string& path);
Result<HwlocMachine> load_full_machine(const std::string& path);

}  // namespace rankd
