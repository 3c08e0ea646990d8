#include "lib/node/host/node_description.h"

#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/cgroup.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/topology/gpu_device.h"

namespace rankd {
namespace {

Result<std::shared_ptr<const Topology>> find_topology(const DeploymentRules& rules,
                                                      const HardwareRequest& request) {
  // A system node offers whole cards, since it could not hide one MIG instance from another's job.
  const char* inherited = std::getenv(visibility_variable(GpuVendor::kNvidia));
  const std::string_view cuda_list = rules.personal && inherited != nullptr ? inherited : "";
  const std::string& file = request.topology_file;
  if (!file.empty()) return within(file, Topology::from_xml(RANKD_TRY(read_file(file)), cuda_list));
  const auto find_if = [](bool is_wanted) {
    return is_wanted ? Topology::Devices::kFind : Topology::Devices::kSkip;
  };
  return Topology::discover(find_if(request.finds_gpus), find_if(request.finds_nics), cuda_list);
}

Result<CpuSet> find_usable_cpus(const DeploymentRules& rules, const std::string& cgroup,
                                CpuSet cpus) {
  // A system daemon may be confined to housekeeping CPUs; its jobs' cgroup says what they may have.
  if (rules.personal) cpus &= RANKD_TRY(read_affinity(0));
  for (const char* name : {"cpuset.cpus.effective", "cpuset.effective_cpus"}) {
    if (const auto file = find_cgroup_file(cgroup, name))
      cpus &= RANKD_TRY(CpuSet::parse(RANKD_TRY(read_file(*file))));
  }
  return cpus;
}

// What this process's variables say about the GPUs that a starter or a scheduler has granted.
wire::GpuGrant read_gpu_grant() {
  Environment environment = Environment::of_this_process();
  environment.erase_if(
      [](std::string_view name) { return !lists_gpus(name) && !numbers_gpus(name); });
  wire::GpuGrant grant;
  for (const std::string& entry : environment.entries()) grant.add_variables(to_valid_utf8(entry));
  return grant;
}

}  // namespace

Result<NodeHardware> find_hardware(const DeploymentRules& rules, const HardwareRequest& request) {
  NodeHardware hardware{.is_synthetic = !request.topology_file.empty()};
  hardware.topology = RANKD_TRY(find_topology(rules, request));
  if (!request.offers_cores) return hardware;
  Resources& offer = hardware.offer = {hardware.topology->cpus(), hardware.topology->gpus()};
  if (!hardware.is_synthetic)
    offer.cpus = RANKD_TRY(find_usable_cpus(rules, request.cgroup, offer.cpus));
  return hardware;
}

wire::NodeDescription describe_node(const DeploymentRules& rules, const std::string& name,
                                    const NodeHardware& hardware) {
  wire::NodeDescription description;
  description.set_name(name);
  if (!rules.controller_in_process) description.set_topology(hardware.topology->to_xml());
  description.set_cpus(hardware.offer.cpus.to_string());
  description.set_gpus(hardware.offer.gpus.to_string());
  if (rules.reads_gpu_grant) *description.mutable_gpu_grant() = read_gpu_grant();
  description.set_boot_id(boot_id());
  description.set_version(std::string(version()));
  description.set_takes_claims(rules.takes_claims && !hardware.is_synthetic);
  description.set_prepares_jobs(!rules.personal);
  return description;
}

}  // namespace rankd
