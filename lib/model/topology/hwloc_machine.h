// The parts of Topology that speak hwloc: loading a machine, reading its GPUs, writing its XML.
#pragma once

#include <hwloc.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/gpu_device.h"
#include "lib/model/topology/nic.h"

namespace rankd {

using HwlocMachine = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Makes an empty hwloc topology. The caller chooses its source and loads it.
Result<HwlocMachine> new_hwloc_machine();

CpuSet to_cpu_set(hwloc_const_bitmap_t bitmap);

// The value of one of the object's facts. Empty if the object has no such fact.
std::string_view info_of(hwloc_obj_t object, const char* key);
// Appends a fact to an object's XML, unless the value is empty. Nothing is escaped.
void write_info(std::string_view key, std::string_view value, std::string& xml);

// The bridges that write_bridges() has noted in the device, or else those above it in the machine.
BridgePath listed_bridges(hwloc_obj_t device);
void write_bridges(const BridgePath& bridges, std::string& xml);

// The GPUs that hwloc knows of. One that several of its back ends list counts once.
std::vector<GpuDevice> listed_gpus(hwloc_topology_t machine);

CpuSet listed_efficiency_cpus(hwloc_topology_t machine);

// Writes hwloc XML with only the facts that placement reads, so that machines of the same shape
// give the same text.
std::string shape_xml(hwloc_topology_t machine, std::span<const GpuDevice> gpus,
                      std::span<const Nic> nics, const CpuSet& efficiency_cpus);

}  // namespace rankd
