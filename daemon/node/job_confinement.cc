#include "daemon/node/job_confinement.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/cgroup.h"
#include "lib/base/os/device_filter.h"
#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/model/placement/gpu_visibility.h"
#include "lib/node/supervise/job_cgroup.h"

namespace rankd {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;
constexpr uint64_t kLeastProcessesPerCore = 512;
// The drivers of NVIDIA's GPUs, and of all others.
constexpr std::array<DeviceNumber, 2> kGpuDrivers{{{.major = 195}, {.major = 226}}};

// The largest value if the file is missing, or says "max".
uint64_t read_limit(const std::string& file) {
  return parse_number<uint64_t>(trim(read_file(file).value_or(""))).value_or(UINT64_MAX);
}

std::optional<std::string> find_memory_limit_file(const std::string& cgroup) {
  return find_cgroup_file(cgroup, is_cgroup_v1(cgroup) ? "memory.limit_in_bytes" : "memory.max");
}

// The machine's memory less a reserve for the system, and within the limits around the cgroup.
uint64_t find_memory_for_jobs(const std::string& cgroup) {
  const auto total = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  uint64_t bytes = total - std::min(total / 16, 8192 * kMebibyte);
  for (std::string folder = cgroup; folder.contains('/'); folder.resize(folder.rfind('/'))) {
    if (const auto file = find_memory_limit_file(folder))
      bytes = std::min(bytes, read_limit(*file));
  }
  return bytes / kMebibyte * kMebibyte;
}

// 0 lifts the limit. Swap is no way round it.
Result<> limit_memory(const std::string& cgroup, uint64_t bytes) {
  const std::optional<std::string> file = find_memory_limit_file(cgroup);
  if (!file) return cannot_limit_memory();
  if (!is_cgroup_v1(cgroup)) {
    std::ignore = set_cgroup_value(cgroup + "/memory.swap.max", bytes == 0 ? "max" : "0");
    return set_cgroup_value(*file, bytes == 0 ? "max" : std::to_string(bytes));
  }
  // The limit with swap may never be the lower of the two, so it is tried before and after.
  const std::string value = bytes == 0 ? "-1" : std::to_string(bytes);
  const std::string with_swap =
      find_cgroup_file(cgroup, "memory.memsw.limit_in_bytes").value_or("");
  std::ignore = set_cgroup_value(with_swap, value);
  const Result<> limited = set_cgroup_value(*file, value);
  std::ignore = set_cgroup_value(with_swap, value);
  return limited;
}

Result<> set_limit(const std::string& cgroup, std::string_view name, const std::string& value) {
  const std::optional<std::string> file = find_cgroup_file(cgroup, name);
  if (!file) return fail("the cgroup {} has no {}", cgroup, name);
  return set_cgroup_value(*file, value);
}

void append_variables(const std::vector<std::string>& entries,
                      google::protobuf::RepeatedPtrField<std::string>& list) {
  list.Add(entries.begin(), entries.end());
}

}  // namespace

Result<std::unique_ptr<JobConfinement>> JobConfinement::create(const NodeConfig& config) {
  std::unique_ptr<JobConfinement> self(new JobConfinement(config));
  if (!config.offer_cores) return self;
  if (config.cgroup.empty()) {
    spdlog::log(config.personal ? spdlog::level::info : spdlog::level::warn,
                "jobs get no cgroup, since none is configured; nothing holds them to their cores, "
                "memory or GPUs");
    return self;
  }
  if (const Result<> found = self->find_controllers(); !found) {
    return fail("{}; correct the key cgroup, or set it to \"\" to run jobs without one",
                found.error().message);
  }
  return self;
}

// Only a trial shows what a job's cgroup will have.
Result<> JobConfinement::find_controllers() {
  root_ = RANKD_TRY(prepare_cgroup_root(config_.cgroup));
  const std::string trial = RANKD_TRY(make_job_cgroup(root_, geteuid(), choose_run_folder("")));
  limits_cpus_ = find_cgroup_file(trial, "cpuset.cpus").has_value();
  limits_memory_ = find_memory_limit_file(trial).has_value();
  limits_processes_ = find_cgroup_file(trial, "pids.max").has_value();
  limits_gpus_ = deny_devices(trial, kGpuDrivers).has_value();
  remove_cgroup(trial);
  all_processes_ =
      std::min(read_limit("/proc/sys/kernel/pid_max"), read_limit("/proc/sys/kernel/threads-max")) /
      2;
  wire::NodeDescription description;
  describe(description);
  if (description.unenforced().empty()) {
    spdlog::info("jobs get cgroups under {}", root_);
  } else {
    spdlog::warn("jobs get cgroups under {}, which cannot limit their {}", root_,
                 fmt::join(description.unenforced(), ", "));
  }
  return {};
}

void JobConfinement::set_machine(std::shared_ptr<const Topology> topology, const CpuSet& offered) {
  cores_ = std::max<size_t>(topology->count_cores(offered), 1);
  topology_ = std::move(topology);
}

void JobConfinement::describe(wire::NodeDescription& description) const {
  if (!config_.offer_cores || config_.personal) return;
  const uint64_t memory = config_.memory_bytes.value_or(find_memory_for_jobs(root_));
  description.set_memory_bytes(memory);
  description.set_memory_per_core_bytes(config_.memory_per_core_bytes.value_or(memory / cores_));
  if (!limits_cpus_) description.add_unenforced("cpus");
  if (!limits_memory_) description.add_unenforced("memory");
  if (!limits_processes_) description.add_unenforced("processes");
  if (!limits_gpus_) description.add_unenforced("gpus");
}

void JobConfinement::adopt(const wire::Launch& launch) {
  const JobId job(launch.job());
  if (!launch.node_plan().has_memory_charge()) return;
  jobs_[job] = {launch.owner().uid(), launch.node_plan().memory_bytes(),
                MemoryCharge::of(job, launch.node_plan())};
}

uint64_t JobConfinement::most_processes(const CpuSet& cpus) const {
  const uint64_t each = config_.processes_per_core.value_or(
      std::max(all_processes_ / cores_, kLeastProcessesPerCore));
  return std::min(each * std::max<size_t>(topology_->count_cores(cpus), 1), all_processes_);
}

Result<> JobConfinement::confine(const std::string& cgroup, const wire::Launch& launch) {
  const v1::NodePlan& node_plan = launch.node_plan();
  const uint64_t asked = launch.spec().memory_limit_bytes();
  if (asked != 0 && !limits_memory_) return cannot_limit_memory();
  if (cgroup.empty()) return {};

  CpuSet cpus;
  for (const v1::Binding& binding : launch.bindings())
    cpus |= RANKD_TRY(CpuSet::parse(binding.cpus()));
  if (limits_cpus_ && config_.topology.empty())
    RANKD_TRY(set_limit(cgroup, "cpuset.cpus", cpus.to_string()));
  if (const uint64_t bytes = asked != 0 ? asked : node_plan.memory_bytes();
      limits_memory_ && bytes != 0) {
    RANKD_TRY(limit_memory(cgroup, bytes));
  }
  if (limits_processes_ && !config_.personal)
    RANKD_TRY(set_limit(cgroup, "pids.max", std::to_string(most_processes(cpus))));
  if (limits_gpus_ && node_plan.has_visible_gpus())
    RANKD_TRY(hide_gpus(cgroup, RANKD_TRY(GpuSet::parse(node_plan.visible_gpus()))));
  adopt(launch);
  if (node_plan.has_memory_charge()) limit_user(launch.owner().uid());
  return {};
}

Result<> JobConfinement::hide_gpus(const std::string& cgroup, const GpuSet& visible) const {
  if (!config_.topology.empty()) return {};
  // A driver may be loaded while the job runs.
  if (topology_->gpu_devices().empty()) return deny_devices(cgroup, kGpuDrivers);
  std::vector<DeviceNumber> hidden;
  for (const GpuDevice& gpu : topology_->gpu_devices()) {
    if (visible.contains(gpu.number)) continue;
    for (const std::string& file : gpu.files) {
      if (const auto number = device_number_of(file)) hidden.push_back(*number);
    }
  }
  return hidden.empty() ? Result<>() : deny_devices(cgroup, hidden);
}

void JobConfinement::set_gpu_variables(wire::Launch& launch) const {
  if (!launch.node_plan().has_visible_gpus() || topology_->gpus().empty()) return;
  const GpuSet visible = GpuSet::parse(launch.node_plan().visible_gpus()).value_or(GpuSet());
  const bool is_renumbered = limits_gpus_ && config_.topology.empty();
  // Appends to `list`, whose later entries override the earlier.
  const auto renumber = [&](const Environment& seen, auto& list) {
    std::string entry = is_renumbered ? with_job_numbers(*topology_, visible, seen) : "";
    if (!entry.empty()) list.Add(std::move(entry));
  };
  for (v1::Binding& binding : *launch.mutable_bindings()) {
    if (visible.empty()) {
      append_variables(variables_for_no_gpu(*topology_), *binding.mutable_environment());
      continue;
    }
    Environment own;
    own.put_all(binding.environment());
    renumber(own, *binding.mutable_environment());
  }
  if (visible.empty()) return;

  // A rank without GPUs of its own may use the job's, and may still choose among them.
  v1::JobSpec& spec = *launch.mutable_spec();
  const auto narrow = [&](Environment seen, auto& list) {
    const std::vector<std::string> entries = variables_within(*topology_, visible, seen);
    append_variables(entries, list);
    seen.put_all(entries);
    renumber(seen, list);
  };
  Environment inherited;
  inherited.put_all(spec.environment());
  narrow(inherited, *spec.mutable_environment());
  for (v1::App& app : *spec.mutable_apps()) {
    // A list with a placeholder differs from rank to rank, and is left as it is written.
    const auto is_fixed_list = [](std::string_view entry) {
      return lists_gpus(entry.substr(0, entry.find('='))) && !entry.contains('%');
    };
    if (std::ranges::none_of(app.environment(), is_fixed_list)) continue;
    Environment seen = inherited;
    seen.put_all(app.environment());
    narrow(std::move(seen), *app.mutable_environment());
  }
}

void JobConfinement::release(JobId job) {
  if (const auto entry = jobs_.extract(job)) limit_user(entry.mapped().user);
}

void JobConfinement::limit_user(uid_t user) {
  if (root_.empty()) return;
  MemoryUse counted(*topology_);
  uint64_t allowed = 0;
  bool has_unlimited = false;
  CpuSet cpus;
  for (const auto& [id, job] : jobs_) {
    if (job.user != user) continue;
    counted.add(user, job.charge);
    allowed += job.memory_bytes;
    has_unlimited |= job.memory_bytes == 0;
    cpus |= job.charge.cpus;
  }
  const std::string cgroup = user_cgroup(root_, user);
  if (limits_processes_)
    std::ignore = set_limit(cgroup, "pids.max", std::to_string(most_processes(cpus)));

  // The rates are rounded down, which is no sharing.
  const uint64_t bytes =
      !has_unlimited && allowed > counted.bytes() + kMebibyte ? counted.bytes() : 0;
  std::shared_ptr<UserMemory>& memory = users_[user];
  if (!memory) memory = std::make_shared<UserMemory>();
  if (!limits_memory_ || memory->bytes.exchange(bytes) == bytes) return;
  run_on_own_thread([memory, cgroup] {
    const std::scoped_lock lock(memory->writing);
    std::ignore = limit_memory(cgroup, memory->bytes);
  });
}

}  // namespace rankd
