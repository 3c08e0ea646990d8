#include "lib/model/topology/full_machine.h"

#include <sys/stat.h>

#include "lib/base/os/files.h"

namespace rankd {

Result<HwlocMachine> discover_full_machine(Topology::Devices devices) {
  HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  const hwloc_type_filter_e filter = devices == Topology::Devices::kFind
                                         ? HWLOC_TYPE_FILTER_KEEP_IMPORTANT
                                         : HWLOC_TYPE_FILTER_KEEP_NONE;
  if (hwloc_topology_set_io_types_filter(machine.get(), filter) != 0 ||
      hwloc_topology_set_flags(machine.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
      hwloc_topology_load(machine.get()) != 0) {
    return fail_errno("cannot read this machine's topology");
  }
  return machine;
}

Result<> save_full_machine(const std::string& path) {
  const HwlocMachine machine = RANKD_TRY(discover_full_machine(Topology::Devices::kFind));
  // The kernel shows these facts only to root, and every user can read the saved file, so blank
  // them.
  hwloc_obj_t root = hwloc_get_root_obj(machine.get());
  for (const hwloc_info_s& fact : std::span(root->infos, root->infos_count)) {
    const std::string_view name = fact.name;
    if (name.ends_with("Serial") || name.ends_with("UUID")) fact.value[0] = '\0';
  }
  char* text = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(machine.get(), &text, &size, 0) != 0) {
    return fail_errno("cannot describe this machine");
  }
  const std::string xml = text;
  hwloc_free_xmlbuffer(machine.get(), text);
  RANKD_TRY(replace_file(path, xml));
  if (chmod(path.c_str(), 0644) != 0) return fail_errno("cannot share {}", path);
  return {};
}

Result<HwlocMachine> load_full_machine(const std::string& path) {
  HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  if (hwloc_topology_set_io_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0 ||
      hwloc_topology_set_flags(machine.get(), HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM) != 0 ||
      hwloc_topology_set_xml(machine.get(), path.c_str()) != 0 ||
      hwloc_topology_load(machine.get()) != 0) {
    return fail_errno("cannot read the topology in {}", path);
  }
  return machine;
}

}  // namespace rankd
