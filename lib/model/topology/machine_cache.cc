#include "lib/model/topology/machine_cache.h"

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "lib/base/core/checksum.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/topology/full_machine.h"

namespace rankd {
namespace {

// Schedulers give each job a /tmp and a /dev/shm of its own, and homes are often on a network.
constexpr std::string_view kDefaultCacheRoot = "/var/tmp";

// Nothing unless the file is in a folder that only this user can enter.
std::optional<std::string> find_cache_file(const Environment& environment) {
  // Under these variables, hwloc describes another machine.
  for (const char* name :
       {"HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_FSROOT", "HWLOC_CPUID_PATH"}) {
    if (environment.get(name)) return std::nullopt;
  }
  const std::string_view root = environment.get(kCacheRootVariable).value_or(kDefaultCacheRoot);
  const std::string host = host_name();
  if (!root.starts_with('/') || host.contains('/') || boot_id().empty()) return std::nullopt;
  const std::string folder = fmt::format("{}/rankd-cache-{}", root, geteuid());
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return std::nullopt;
  }
  return fmt::format("{}/{}.topology", folder, host);
}

// The facts that are quick to read, and that change whenever a discovery would give another result.
std::string describe_hardware(const Environment& environment) {
  std::string facts = fmt::format("{} {:x}\n", boot_id(), hwloc_get_api_version());
  for (const char* file : {"/sys/devices/system/cpu/online", "/sys/devices/system/node/online"})
    facts += read_file(file).value_or("");
  for (const char* folder :
       {"/sys/bus/pci/devices", "/sys/class/net", "/sys/class/infiniband", "/sys/class/drm"}) {
    std::vector<std::string> names = list_directory(folder);
    std::ranges::sort(names);
    facts += fmt::format("{}\n", fmt::join(names, " "));
  }
  for (const std::string& entry : environment.entries()) {
    if (entry.starts_with("HWLOC_")) facts += entry + '\n';
  }
  return facts;
}

}  // namespace

// The file has a checksum of the hardware's facts and the XML, and then the XML. So a stale file
// and a torn one both fail the same test.
Result<HwlocMachine> recall_full_machine() {
  const Environment environment = Environment::of_this_process();
  const std::optional<std::string> path = find_cache_file(environment);
  if (!path) return discover_full_machine();
  const std::string hardware = describe_hardware(environment);
  const std::string saved = read_file(*path).value_or("");
  std::string xml = saved.substr(std::min(saved.size(), kChecksumBytes));
  if (!saved.starts_with(checksum(hardware + xml))) {
    // The next run may have other CPUs in its cgroup.
    xml = RANKD_TRY(full_machine_xml(RANKD_TRY(discover_full_machine(MachinePart::kWhole))));
    std::ignore = replace_file(*path, checksum(hardware + xml) + xml);
  }
  return parse_full_machine(xml);
}

}  // namespace rankd
