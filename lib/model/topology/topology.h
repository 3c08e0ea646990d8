// A machine's hardware as plain data. Only this folder talks to hwloc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/gpu_device.h"
#include "lib/model/topology/nic.h"

struct hwloc_topology;

namespace rankd {

// One machine's hardware. A Topology is immutable, so identical nodes share one object and any
// thread may read it.
class Topology {
 public:
  enum class Devices { kSkip, kFind };
  enum class Level { kMachine, kPackage, kDie, kNuma, kL3, kL2, kL1, kCore, kThread };

  struct Memory {
    NumaNode node;
    CpuSet cpus;
  };

  // The hardware tree, without the levels that do not branch. The leaves are hardware threads.
  struct Branch {
    CpuSet cpus;
    std::vector<Branch> children;
  };

  // Reads this machine's hardware. Finding `gpus` or `nics` takes longer, and few jobs need them.
  // The MIG instances that `cuda_list` names, as CUDA_VISIBLE_DEVICES would, count as GPUs.
  static Result<std::shared_ptr<const Topology>> discover(Devices gpus,
                                                          Devices nics = Devices::kSkip,
                                                          std::string_view cuda_list = {});
  static Result<std::shared_ptr<const Topology>> from_xml(std::string_view xml,
                                                          std::string_view cuda_list = {});
  // A synthetic machine in hwloc's notation, such as "package:2 [numa] core:4 pu:2".
  static Result<std::shared_ptr<const Topology>> from_description(
      const std::string& description, std::vector<GpuDevice> gpus = {},
      const CpuSet& efficiency_cpus = {}, std::vector<Nic> nics = {});

  // The machine as hwloc XML. The text is equal for machines of the same shape, because it has no
  // host name, serial number, PCI address or free memory. GPUs' UUIDs are there only if the
  // environment of discover() chose GPUs by them, and MIG instances always have theirs.
  std::string to_xml() const { return xml_; }

  // The CPUs that are online and that the cgroup allows.
  const CpuSet& cpus() const { return tree_.cpus; }
  const GpuSet& gpus() const { return gpus_; }
  // The number of cores that contain at least one of `cpus`.
  size_t count_cores(const CpuSet& cpus) const;
  // All CPUs of the cores that contain at least one of `cpus`.
  CpuSet whole_cores(const CpuSet& cpus) const;
  // Draws a binding as "[B/.][./.]": brackets around each package, and a character for each
  // hardware thread.
  std::string draw_binding(const CpuSet& cpus) const;

  // The CPUs of each object, in hwloc's logical order. No two overlap. Only the cache levels can be
  // empty: a machine without packages is one package, and a thread without a core is one core.
  const std::vector<CpuSet>& objects(Level level) const {
    return objects_[static_cast<size_t>(level)];
  }
  const Branch& tree() const { return tree_; }
  // The NUMA nodes and their CPUs. Where several serve a CPU, such as DRAM and high-bandwidth
  // memory, only the usual one is listed.
  const std::vector<Memory>& memories() const { return memories_; }
  // Every NUMA node, including those that memories() leaves out.
  const NumaSet& numa_nodes() const { return numa_nodes_; }
  // The CPUs of the efficiency cores. It is empty on a machine with one kind of core.
  const CpuSet& efficiency_cpus() const { return efficiency_cpus_; }
  // The GPUs in order of number. They are all of one vendor.
  const std::vector<GpuDevice>& gpu_devices() const { return gpu_devices_; }
  // The ports of the network cards, in order of name. Each has its `near_cpus`.
  const std::vector<Nic>& nics() const { return nics_; }

 private:
  enum class Uuids { kOmit, kExport };

  static Result<std::shared_ptr<const Topology>> build(hwloc_topology* machine,
                                                       std::vector<GpuDevice> gpus,
                                                       std::vector<Nic> nics,
                                                       const CpuSet& efficiency_cpus, Uuids uuids);

  std::array<std::vector<CpuSet>, static_cast<size_t>(Level::kThread) + 1> objects_;
  Branch tree_;
  std::vector<Memory> memories_;
  NumaSet numa_nodes_;
  CpuSet efficiency_cpus_;
  std::vector<GpuDevice> gpu_devices_;
  GpuSet gpus_;
  std::vector<Nic> nics_;
  std::string xml_;
};

}  // namespace rankd
