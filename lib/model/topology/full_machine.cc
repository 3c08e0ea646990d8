#include "lib/model/topology/full_machine.h"

#include <sys/stat.h>

#include "lib/base/os/files.h"

namespace rankd {
namespace {

Result<HwlocMachine> new_machine_with_devices(unsigned long flags) {
  HwlocMachine machine = RANKD_TRY(new_hwloc_machine());
  if (hwloc_topology_set_io_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0 ||
      hwloc_topology_set_flags(machine.get(), flags) != 0) {
    return fail_errno("cannot set up hwloc");
  }
  return machine;
}

Result<HwlocMachine> parse_machine(const std::string& xml, unsigned long flags) {
  HwlocMachine machine =
      RANKD_TRY(new_machine_with_devices(HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | flags));
  if (!xml.contains("</topology>") ||
      hwloc_topology_set_xmlbuffer(machine.get(), xml.c_str(), static_cast<int>(xml.size() + 1)) !=
          0 ||
      hwloc_topology_load(machine.get()) != 0) {
    return fail("the saved topology is damaged");
  }
  return machine;
}

}  // namespace

Result<HwlocMachine> discover_full_machine(MachinePart part) {
  HwlocMachine machine = RANKD_TRY(new_machine_with_devices(
      HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
      (part == MachinePart::kWhole ? HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED : 0)));
  if (hwloc_topology_load(machine.get()) != 0)
    return fail_errno("cannot read this machine's topology");
  return machine;
}

Result<std::string> full_machine_xml(const HwlocMachine& machine) {
  char* text = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(machine.get(), &text, &size, 0) != 0)
    return fail_errno("cannot describe this machine");
  std::string xml = text;
  hwloc_free_xmlbuffer(machine.get(), text);
  return xml;
}

Result<HwlocMachine> parse_full_machine(const std::string& xml) {
  return parse_machine(xml, HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES);
}

Result<> save_full_machine(const std::string& path) {
  const HwlocMachine machine = RANKD_TRY(discover_full_machine());
  // The kernel shows these facts only to root, and every user can read the saved file, so blank
  // them.
  hwloc_obj_t root = hwloc_get_root_obj(machine.get());
  for (const hwloc_info_s& fact : std::span(root->infos, root->infos_count)) {
    const std::string_view name = fact.name;
    if (name.ends_with("Serial") || name.ends_with("UUID")) fact.value[0] = '\0';
  }
  RANKD_TRY(replace_file(path, RANKD_TRY(full_machine_xml(machine))));
  if (chmod(path.c_str(), 0644) != 0) return fail_errno("cannot share {}", path);
  return {};
}

Result<HwlocMachine> load_full_machine(const std::string& path) {
  return parse_machine(RANKD_TRY(read_file(path)), 0);
}

}  // namespace rankd
