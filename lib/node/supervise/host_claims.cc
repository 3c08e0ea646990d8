#include "lib/node/supervise/host_claims.h"

#include <algorithm>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/unix_socket.h"
#include "lib/model/formats/parent_rank.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kClaimRetryGap(250);

std::string describe_holder(pid_t pid) {
  if (pid == 0) return "another launcher on this host";
  const std::string program = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
  if (program == "rankd\n") return fmt::format("a job of the cluster whose rankd is pid {}", pid);
  // A shepherd claims the cores onto which it widens its ranks.
  if (program == "rankd-shepherd\n")
    pid = read_process_state(pid).value_or(ProcessState{.parent = pid}).parent;
  // A standalone run's job number is its pid.
  return fmt::format("job {0} (the rankrun with pid {0})", pid);
}

}  // namespace

HostClaims::HostClaims(Loop& loop, Manner manner)
    : loop_(loop), manner_(manner), retry_timer_(loop, [this] { bind_missing_names(); }) {
  const std::optional<ParentRank> parent = find_parent_rank(Environment::of_this_process());
  if (!parent) return;
  if (!parent->cpu_scope.empty()) cpu_prefix_ += fmt::format("in/{}/", parent->cpu_scope);
  if (!parent->gpu_scope.empty()) gpu_prefix_ += fmt::format("in/{}/", parent->gpu_scope);
}

std::string HostClaims::name_of(OsCpu cpu) const {
  return fmt::format("{}cpu/{}", cpu_prefix_, cpu.value);
}

// A GPU whose address is not known can be claimed only by its number.
std::string HostClaims::name_of(Gpu gpu) const {
  const auto name = gpu_names_.find(gpu);
  return name != gpu_names_.end() ? name->second : fmt::format("{}gpu/{}", gpu_prefix_, gpu.value);
}

void HostClaims::set_gpus(std::span<const GpuDevice> gpus) {
  gpu_names_.clear();
  for (const GpuDevice& gpu : gpus) {
    if (!gpu.identity.empty()) gpu_names_[gpu.number] = gpu_prefix_ + "gpu-at/" + gpu.identity;
  }
}

Result<std::unique_ptr<Acceptor>> HostClaims::bind_name(const std::string& name) {
  Result<Fd> listener = listen_abstract(name);
  if (listener) return std::make_unique<Acceptor>(loop_, *std::move(listener), [](Fd) {});
  if (manner_ == Manner::kYielding || listener.error().kind != ErrorKind::kBusy)
    return Failure(listener.error());
  retry_timer_.start_unless_running(kClaimRetryGap);
  return nullptr;
}

void HostClaims::bind_missing_names() {
  for (auto& [name, claim] : claims_) {
    if (!claim.listener) claim.listener = bind_name(name).value_or(nullptr);
  }
}

bool HostClaims::claim_name(JobId job, const std::string& name) {
  if (!claims_.contains(name)) {
    auto listener = bind_name(name);
    // Where claims cannot be made at all, jobs still run.
    if (!listener) return listener.error().kind != ErrorKind::kBusy;
    claims_[name].listener = *std::move(listener);
  }
  claims_[name].jobs.insert(job);
  return true;
}

// The claim that one of our jobs holds on this GPU under another number, or null. A GPU that
// appears shifts the numbers of those after it, and the controller's ledger still has the old
// numbers.
const HostClaims::Claim* HostClaims::renumbered_claim(Gpu gpu) const {
  const auto claim = claims_.find(name_of(gpu));
  return claim == claims_.end() || claim->second.number == gpu ? nullptr : &claim->second;
}

bool HostClaims::claim_gpu(JobId job, Gpu gpu) {
  const std::string name = name_of(gpu);
  if (renumbered_claim(gpu) != nullptr || !claim_name(job, name)) return false;
  if (const auto claim = claims_.find(name); claim != claims_.end()) claim->second.number = gpu;
  return true;
}

bool HostClaims::claim(JobId job, const CpuSet& cpus, const GpuSet& gpus) {
  const auto claim_one_cpu = [&](OsCpu cpu) { return claim_name(job, name_of(cpu)); };
  const auto claim_one_gpu = [&](Gpu gpu) { return claim_gpu(job, gpu); };
  if (std::all_of(cpus.begin(), cpus.end(), claim_one_cpu) &&
      std::all_of(gpus.begin(), gpus.end(), claim_one_gpu)) {
    return true;
  }
  release(job);
  return false;
}

void HostClaims::release(JobId job) {
  for (auto& [name, claim] : claims_) claim.jobs.erase(job);
  std::erase_if(claims_, [](const auto& entry) { return entry.second.jobs.empty(); });
}

void HostClaims::transfer(JobId from, JobId to) {
  for (auto& [name, claim] : claims_) {
    if (claim.jobs.erase(from) > 0) claim.jobs.insert(to);
  }
}

std::optional<pid_t> HostClaims::find_holder(const std::string& name) const {
  if (manner_ == Manner::kInsisting || claims_.contains(name)) return std::nullopt;
  return find_abstract_listener(name);
}

wire::ForeignClaims HostClaims::probe(const CpuSet& cpus, const GpuSet& gpus) const {
  std::map<pid_t, std::pair<CpuSet, GpuSet>> held;
  for (const OsCpu cpu : cpus) {
    if (const auto pid = find_holder(name_of(cpu))) held[*pid].first.insert(cpu);
  }
  wire::ForeignClaims claims;
  for (const Gpu gpu : gpus) {
    if (const Claim* own = renumbered_claim(gpu)) {
      v1::Holding& holding = *claims.add_holdings();
      holding.set_holder(fmt::format("job {}", own->jobs.begin()->value));
      holding.set_gpus(std::to_string(gpu.value));
    } else if (const auto pid = find_holder(name_of(gpu))) {
      held[*pid].second.insert(gpu);
    }
  }
  for (const auto& [pid, resources] : held) {
    v1::Holding& holding = *claims.add_holdings();
    holding.set_holder(describe_holder(pid));
    holding.set_cpus(resources.first.to_string());
    holding.set_gpus(resources.second.to_string());
  }
  return claims;
}

}  // namespace rankd
