#include "lib/model/formats/parent_rank.h"

#include "lib/base/os/process.h"

namespace rankd {
namespace {

constexpr std::string_view kParent = "RANKD_PARENT";
constexpr std::string_view kHost = "RANKD_HOST";
constexpr std::string_view kCpus = "RANKD_CPUS";
constexpr std::string_view kGpus = "RANKD_GPUS";
constexpr std::string_view kCpuScope = "RANKD_CPU_SCOPE";
constexpr std::string_view kGpuScope = "RANKD_GPU_SCOPE";

// Identifies where a process runs: its host, and each variable that names a cluster or an
// allocation.
std::string describe_whereabouts(const Environment& environment) {
  std::string text = host_name();
  for (const std::string_view name : {"RANKD_SOCKET", "RANKD_ALLOCATION", "SLURM_JOB_ID",
                                      "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "FLUX_URI"}) {
    if (const std::string_view value = environment.get(name).value_or(""); !value.empty())
      text.append(",").append(value);
  }
  return text;
}

}  // namespace

std::optional<ParentRank> find_parent_rank(const Environment& environment) {
  const auto value = [&](std::string_view name) {
    return std::string(environment.get(name).value_or(""));
  };
  if (value(kHost).empty() || value(kParent) != describe_whereabouts(environment))
    return std::nullopt;
  ParentRank parent{.cpu_scope = value(kCpuScope), .gpu_scope = value(kGpuScope)};
  parent.grant.set_name(value(kHost));
  parent.grant.set_cpus(value(kCpus));
  parent.grant.set_gpus(value(kGpus));
  return parent;
}

void describe_as_parent(const ParentRank& rank, Environment& environment) {
  environment.set(kParent, describe_whereabouts(environment));
  environment.set(kHost, rank.grant.name());
  environment.set(kCpus, rank.grant.cpus());
  if (!rank.grant.gpus().empty()) environment.set(kGpus, rank.grant.gpus());
  if (!rank.cpu_scope.empty()) environment.set(kCpuScope, rank.cpu_scope);
  if (!rank.gpu_scope.empty()) environment.set(kGpuScope, rank.gpu_scope);
}

void forget_parent_rank(Environment& environment) {
  environment.erase_if([](std::string_view name) {
    return name == kParent || name == kGpus || name == kCpuScope || name == kGpuScope;
  });
}

}  // namespace rankd
