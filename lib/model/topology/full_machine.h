// The complete hwloc topology of this machine, which MPI libraries expect from their launcher. They
// choose a network card by its place in the topology, and finding the devices takes longer than all
// the rest of a launch. So a machine is discovered once, and loaded from XML after that.
#pragma once

#include <string>
#include <string_view>

#include "lib/model/topology/hwloc_machine.h"

namespace rankd {

// Whether a topology has the CPUs and memory that lie outside this process's cgroup.
enum class MachinePart { kAllowed, kWhole };

Result<HwlocMachine> discover_full_machine(MachinePart part = MachinePart::kAllowed);

Result<std::string> full_machine_xml(const HwlocMachine& machine);
// Gives the part of the described machine that this process is allowed to use.
Result<HwlocMachine> parse_full_machine(const std::string& xml);

// A daemon saves the topology for every user to read, and its shepherds load the file.
Result<> save_full_machine(const std::string& path);
Result<HwlocMachine> load_full_machine(const std::string& path);

}  // namespace rankd
