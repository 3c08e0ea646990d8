#include "lib/supervise/host_claims.h"

#include <algorithm>

#include "lib/os/files.h"
#include "lib/os/unix_socket.h"

namespace rankd {
namespace {

std::string name_of(OsCpu cpu) { return fmt::format("rankd/cpu/{}", cpu.value); }
std::string name_of(Gpu gpu) { return fmt::format("rankd/gpu/{}", gpu.value); }

std::string describe_holder(pid_t pid) {
  if (pid == 0) return "another launcher on this host";
  // A standalone run's job number is its pid.
  if (read_file(fmt::format("/proc/{}/comm", pid)).value_or("") == "rankd\n") {
    return fmt::format("a job of the cluster whose rankd is pid {}", pid);
  }
  return fmt::format("job {0} (the rankrun with pid {0})", pid);
}

}  // namespace

bool HostClaims::claim_name(JobId job, const std::string& name) {
  if (!claims_.contains(name)) {
    Result<Fd> listener = listen_abstract(name);
    // Where claims cannot be made at all, jobs still run.
    if (!listener) return listener.error().kind != ErrorKind::kBusy;
    claims_[name].listener = std::make_unique<Acceptor>(loop_, *std::move(listener), [](Fd) {});
  }
  claims_[name].jobs.insert(job);
  return true;
}

bool HostClaims::claim(JobId job, const CpuSet& cpus, const GpuSet& gpus) {
  const auto take = [&](auto resource) { return claim_name(job, name_of(resource)); };
  if (std::all_of(cpus.begin(), cpus.end(), take) && std::all_of(gpus.begin(), gpus.end(), take)) {
    return true;
  }
  release(job);
  return false;
}

void HostClaims::release(JobId job) {
  for (auto& [name, claim] : claims_) claim.jobs.erase(job);
  std::erase_if(claims_, [](const auto& entry) { return entry.second.jobs.empty(); });
}

wire::ForeignClaims HostClaims::probe(const CpuSet& cpus, const GpuSet& gpus) const {
  std::map<pid_t, std::pair<CpuSet, GpuSet>> held;
  const auto holder = [&](auto resource) {
    const std::string name = name_of(resource);
    return claims_.contains(name) ? std::nullopt : find_abstract_listener(name);
  };
  for (const OsCpu cpu : cpus) {
    if (const auto pid = holder(cpu)) held[*pid].first.insert(cpu);
  }
  for (const Gpu gpu : gpus) {
    if (const auto pid = holder(gpu)) held[*pid].second.insert(gpu);
  }
  wire::ForeignClaims claims;
  for (const auto& [pid, resources] : held) {
    v1::Holding& holding = *claims.add_holdings();
    holding.set_holder(describe_holder(pid));
    holding.set_cpus(resources.first.to_string());
    holding.set_gpus(resources.second.to_string());
  }
  return claims;
}

}  // namespace rankd
