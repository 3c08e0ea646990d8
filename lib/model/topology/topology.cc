#include "lib/model/topology/topology.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/model/topology/hwloc_machine.h"
#include "lib/model/topology/hwloc_nics.h"
#include "lib/model/topology/mig_instances.h"
#include "lib/model/topology/nvidia_smi.h"

namespace rankd {
namespace {

std::vector<CpuSet> objects_of_type(hwloc_topology_t machine, hwloc_obj_type_t type) {
  std::vector<CpuSet> objects;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(machine, type, object)) != nullptr;) {
    if (CpuSet cpus = to_cpu_set(object->cpuset); !cpus.empty()) objects.push_back(std::move(cpus));
  }
  return objects;
}

// The objects of `type`, in order. A hardware thread that is in no such object gets its ancestor of
// the type `otherwise` instead.
std::vector<CpuSet> covering_objects(hwloc_topology_t machine, hwloc_obj_type_t type,
                                     hwloc_obj_type_t otherwise) {
  std::vector<CpuSet> objects;
  CpuSet covered;
  for (hwloc_obj_t thread = nullptr;
       (thread = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, thread)) != nullptr;) {
    if (covered.contains(OsCpu(thread->os_index))) continue;
    hwloc_obj_t object = hwloc_get_ancestor_obj_by_type(machine, type, thread);
    if (object == nullptr) object = hwloc_get_ancestor_obj_by_type(machine, otherwise, thread);
    if (object == nullptr)
      object = otherwise == HWLOC_OBJ_PU ? thread : hwloc_get_root_obj(machine);
    covered |= objects.emplace_back(to_cpu_set(object->cpuset) - covered);
  }
  return objects;
}

Topology::Branch branch_of(hwloc_obj_t object) {
  Topology::Branch branch{to_cpu_set(object->cpuset)};
  for (hwloc_obj_t child : std::span(object->children, object->arity)) {
    if (hwloc_bitmap_iszero(child->cpuset) == 0) branch.children.push_back(branch_of(child));
  }
  if (branch.children.size() == 1) return std::move(branch.children.front());
  return branch;
}

// hwloc lists the most local NUMA nodes first, and DRAM before other memory at one place.
std::vector<Topology::Memory> usual_memories(hwloc_topology_t machine) {
  std::vector<Topology::Memory> memories;
  CpuSet served;
  for (hwloc_obj_t node = nullptr;
       (node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node)) != nullptr;) {
    const CpuSet cpus = to_cpu_set(node->cpuset) - served;
    if (!cpus.empty()) memories.push_back({NumaNode(node->os_index), cpus});
    served |= cpus;
  }
  return memories;
}

bool environment_names_gpu_uuids() {
  return std::ranges::any_of(std::array{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"},
                             [](const char* name) {
                               const char* value = std::getenv(name);
                               return value != nullptr && std::string_view(value).contains("GPU-");
                             });
}

std::vector<GpuDevice> discover_gpus(std::string_view cuda_list) {
  if (has_unused_nvidia_gpus(environment_names_gpu_uuids() || cuda_list.contains("MIG-")))
    list_with_nvidia_smi();
  std::vector<GpuDevice> gpus = with_mig_instances(find_gpus(), cuda_list, list_with_nvidia_smi);
  if (gpus.empty()) gpus = gpus_granted_by_slurm(Environment::of_this_process());
  return gpus;
}

// Replaces the bridges' names with numbers, since PCI addresses may differ between machines of the
// same shape.
void number_bridges(std::vector<GpuDevice>& gpus, std::vector<Nic>& nics) {
  std::map<std::string, size_t> numbers;
  const auto renumber = [&](BridgePath& bridges) {
    for (std::string& name : bridges)
      name = std::to_string(numbers.try_emplace(name, numbers.size()).first->second);
  };
  for (GpuDevice& gpu : gpus) renumber(gpu.bridges);
  for (Nic& nic : nics) renumber(nic.bridges);
}

}  // namespace

Result<std::shared_ptr<const Topology>> Topology::discover(Devices gpus, Devices nics,
                                                           std::string_view cuda_list) {
  const HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  // The x86 back end visits every CPU in turn, to learn little that Linux does not tell.
  hwloc_topology_set_components(machine.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#if HWLOC_API_VERSION >= 0x00020800
  hwloc_topology_set_flags(machine.get(),
                           HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS);
#endif
  if (hwloc_topology_load(machine.get()) != 0) return fail_errno("cannot read this machine's CPUs");
  constexpr const char* kAtomCpus = "/sys/devices/cpu_atom/cpus";
  CpuSet efficiency_cpus =
      RANKD_TRY(within(kAtomCpus, CpuSet::parse(trim(read_file(kAtomCpus).value_or("")))));
  if (efficiency_cpus.empty()) efficiency_cpus = listed_efficiency_cpus(machine.get());
  return build(machine.get(),
               gpus == Devices::kFind ? discover_gpus(cuda_list) : std::vector<GpuDevice>(),
               nics == Devices::kFind ? find_nics() : std::vector<Nic>(), efficiency_cpus,
               environment_names_gpu_uuids() ? Uuids::kExport : Uuids::kOmit);
}

Result<std::shared_ptr<const Topology>> Topology::from_xml(std::string_view xml,
                                                           std::string_view cuda_list) {
  const HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  hwloc_topology_set_io_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // hwloc's own parser knows neither byte-order marks nor carriage returns.
  std::string text(xml.substr(std::min(xml.find('<'), xml.size())));
  if (text.contains('\n')) std::erase(text, '\r');
  std::ranges::replace(text, '\r', '\n');
  if (!text.contains("</topology>") || text.size() > kMaxFileBytes ||
      hwloc_topology_set_xmlbuffer(machine.get(), text.c_str(),
                                   static_cast<int>(text.size() + 1)) != 0 ||
      hwloc_topology_load(machine.get()) != 0) {
    return fail("it is not a topology in hwloc 2's XML; make one with \"lstopo FILE.xml\"");
  }
  return build(
      machine.get(),
      with_mig_instances(listed_gpus(machine.get()), cuda_list, [] { return std::string(); }),
      listed_nics(machine.get()), listed_efficiency_cpus(machine.get()), Uuids::kOmit);
}

Result<std::shared_ptr<const Topology>> Topology::from_description(const std::string& description,
                                                                   std::vector<GpuDevice> gpus,
                                                                   const CpuSet& efficiency_cpus,
                                                                   std::vector<Nic> nics) {
  const HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  if (hwloc_topology_set_synthetic(machine.get(), description.c_str()) != 0 ||
      hwloc_topology_load(machine.get()) != 0) {
    return fail("\"{}\" does not describe a machine", description);
  }
  return build(machine.get(), std::move(gpus), std::move(nics), efficiency_cpus, Uuids::kOmit);
}

Result<std::shared_ptr<const Topology>> Topology::build(hwloc_topology* machine,
                                                        std::vector<GpuDevice> gpus,
                                                        std::vector<Nic> nics,
                                                        const CpuSet& efficiency_cpus,
                                                        Uuids uuids) {
  auto topology = std::make_shared<Topology>();
  const auto level = [&](Level which) -> auto& {
    return topology->objects_[static_cast<size_t>(which)];
  };
  topology->tree_ = branch_of(hwloc_get_root_obj(machine));
  const CpuSet& cpus = topology->cpus();
  if (cpus.empty()) return fail("the machine has no CPUs");
  level(Level::kMachine) = {cpus};
  level(Level::kPackage) = covering_objects(machine, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_MACHINE);
  level(Level::kDie) = covering_objects(machine, HWLOC_OBJ_DIE, HWLOC_OBJ_PACKAGE);
  level(Level::kL3) = objects_of_type(machine, HWLOC_OBJ_L3CACHE);
  level(Level::kL2) = objects_of_type(machine, HWLOC_OBJ_L2CACHE);
  level(Level::kL1) = objects_of_type(machine, HWLOC_OBJ_L1CACHE);
  level(Level::kCore) = covering_objects(machine, HWLOC_OBJ_CORE, HWLOC_OBJ_PU);
  level(Level::kThread) = objects_of_type(machine, HWLOC_OBJ_PU);

  topology->memories_ = usual_memories(machine);
  CpuSet memoryless = cpus;
  for (const Memory& memory : topology->memories_) {
    level(Level::kNuma).push_back(memory.cpus);
    memoryless -= memory.cpus;
  }
  if (!memoryless.empty()) level(Level::kNuma).push_back(memoryless);
  for (const OsCpu node : to_cpu_set(hwloc_topology_get_topology_nodeset(machine))) {
    topology->numa_nodes_.insert(NumaNode(node.value));
  }
  topology->efficiency_cpus_ = efficiency_cpus & cpus;

  std::ranges::stable_sort(nics, {},
                           [](const Nic& nic) { return std::pair(nic.name.size(), nic.name); });
  number_bridges(gpus, nics);
  for (Nic& nic : nics) nic.near_cpus = nic.near_cpus.value_or(cpus) & cpus;
  topology->nics_ = std::move(nics);
  for (GpuDevice& gpu : gpus) {
    gpu.near_cpus &= cpus;
    if (gpu.near_cpus.empty()) gpu.near_cpus = cpus;
    topology->gpus_.insert(gpu.number);
    topology->gpu_devices_.push_back(gpu);
    if (uuids == Uuids::kOmit && !is_mig_name(gpu.uuid)) gpu.uuid.clear();
  }
  topology->xml_ = shape_xml(machine, gpus, topology->nics_, topology->efficiency_cpus_);
  return topology;
}

size_t Topology::count_cores(const CpuSet& cpus) const {
  return static_cast<size_t>(std::ranges::count_if(objects(Level::kCore), [&](const CpuSet& core) {
    return std::ranges::any_of(core, [&](OsCpu cpu) { return cpus.contains(cpu); });
  }));
}

CpuSet Topology::whole_cores(const CpuSet& cpus) const {
  CpuSet whole;
  if (cpus.empty()) return whole;
  for (const CpuSet& core : objects(Level::kCore)) {
    if (std::ranges::none_of(core, [&](OsCpu cpu) { return cpus.contains(cpu); })) continue;
    for (const OsCpu cpu : core) whole.insert(cpu);
  }
  return whole;
}

std::string Topology::draw_binding(const CpuSet& cpus) const {
  std::string picture;
  for (const CpuSet& package : objects(Level::kPackage)) {
    picture += '[';
    for (const CpuSet& core : objects(Level::kCore)) {
      if (!package.contains(core.front())) continue;
      if (picture.back() != '[') picture += '/';
      for (const OsCpu cpu : core) picture += cpus.contains(cpu) ? 'B' : '.';
    }
    picture += ']';
  }
  return picture;
}

}  // namespace rankd
