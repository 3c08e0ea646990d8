#include "lib/model/formats/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/id_set.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/command_output.h"
#include "lib/model/formats/duration.h"
#include "lib/model/formats/flux.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

using Grants = std::vector<v1::HostGrant>;

// The first of these variables that has a value.
struct Variable {
  Variable(const Environment& environment, std::initializer_list<std::string_view> names) {
    for (const std::string_view candidate : names) {
      name = candidate;
      value = trim(environment.get(name).value_or(""));
      if (!value.empty()) return;
    }
  }
  explicit operator bool() const { return !value.empty(); }
  Result<TextFile> read_file() const { return within(name, TextFile::read(std::string(value))); }

  std::string_view name;
  std::string_view value;
};

// Appends slots to `grants`, merging consecutive entries for the same host.
Result<> add_slots(Grants& grants, std::string_view written, uint32_t slots) {
  const std::string name = RANKD_TRY(parse_host_name(written));
  if (slots == 0) return {};
  if (grants.empty() || grants.back().name() != name) grants.emplace_back().set_name(name);
  grants.back().set_slots(std::min(grants.back().slots() + slots, kMaxRanks));
  return {};
}

Result<Grants> parse_lsf_hosts(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text);
  if (words.size() % 2 != 0) return fail("it is not pairs of a host and a count");
  Grants grants;
  for (size_t at = 0; at < words.size(); at += 2) {
    RANKD_TRY(add_slots(grants, words[at], RANKD_TRY(parse_count(words[at + 1], 0, kMaxRanks))));
  }
  return grants;
}

// LSF may spell a host with its domain in one place and without it in another.
std::string short_name(std::string_view name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string_view::npos;
  return to_lower(is_address ? name : name.substr(0, name.find('.')));
}

Result<> grant_task_cpus(SchedulerAllocation& allocation) {
  std::map<std::string, CpuSet> cpus;
  const bool has_hosts = !allocation.hosts.empty();
  for (const v1::RankPlace& task : allocation.tasks) {
    cpus[short_name(task.host())] |= RANKD_TRY(CpuSet::parse(task.cpus()));
    if (!has_hosts) RANKD_TRY(add_slots(allocation.hosts, task.host(), 1));
  }
  for (v1::HostGrant& host : allocation.hosts)
    host.set_cpus(cpus[short_name(host.name())].to_string());
  return {};
}

Result<SchedulerAllocation> read_lsf(const Environment& environment) {
  SchedulerAllocation allocation;
  if (const Variable pairs(environment, {"LSB_MCPU_HOSTS"}); pairs) {
    allocation.hosts = RANKD_TRY(within(pairs.name, parse_lsf_hosts(pairs.value)));
  } else if (const Variable file(environment, {"LSB_DJOB_HOSTFILE"}); file) {
    allocation.hosts = RANKD_TRY(parse_slot_file(RANKD_TRY(file.read_file())));
  } else {
    for (const std::string_view name : split_words(environment.get("LSB_HOSTS").value_or(""))) {
      RANKD_TRY(within("LSB_HOSTS", add_slots(allocation.hosts, name, 1)));
    }
  }
  if (const Variable file(environment, {"LSB_AFFINITY_HOSTFILE"}); file) {
    allocation.tasks = RANKD_TRY(parse_lsf_affinity_file(RANKD_TRY(file.read_file())));
  }
  if (!allocation.tasks.empty()) {
    RANKD_TRY(grant_task_cpus(allocation));
  } else if (const Variable list(environment, {"LSB_BIND_CPU_LIST"});
             list && !allocation.hosts.empty()) {
    // The list describes the host on which the job's script runs, which is the first host.
    const std::string cpus = RANKD_TRY(within(list.name, parse_number_list(list.value)));
    for (v1::HostGrant& host : allocation.hosts) {
      if (host.name() == allocation.hosts.front().name()) host.set_cpus(cpus);
    }
  }
  return allocation;
}

Variable slurm_node_list(const Environment& environment) {
  return {environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}};
}

bool is_heterogeneous(const Environment& environment) {
  return environment.get("SLURM_JOB_NODELIST_HET_GROUP_1").has_value();
}

Result<> read_slurm_component(const Environment& environment, SchedulerAllocation& allocation) {
  const Variable nodes = slurm_node_list(environment);
  const std::vector<std::string> names = RANKD_TRY(slurm_hosts(environment));
  uint32_t cpus_per_task = 0;
  if (const Variable each(environment, {"SLURM_CPUS_PER_TASK"}); each) {
    cpus_per_task = RANKD_TRY(within(each.name, parse_count(each.value, 1, kMaxHardwareNumber)));
  }
  // Inside a step, such as "srun --pty bash", the task counts are the step's and may cover only
  // some of the job's nodes.
  std::vector<uint32_t> slots;
  const Variable tasks(environment, {"SLURM_TASKS_PER_NODE"});
  const Variable cpus(environment, {"SLURM_JOB_CPUS_PER_NODE"});
  if (tasks) slots = RANKD_TRY(within(tasks.name, parse_slurm_counts(tasks.value)));
  const bool by_cpus = cpus && slots.size() != names.size();
  if (by_cpus) {
    slots = RANKD_TRY(within(cpus.name, parse_slurm_counts(cpus.value)));
    for (uint32_t& count : slots) count = std::max(count / std::max(cpus_per_task, 1U), 1U);
  }
  if ((tasks || cpus) && slots.size() != names.size()) {
    return fail("{} has counts for {} hosts, but {} names {}", by_cpus ? cpus.name : tasks.name,
                slots.size(), nodes.name, names.size());
  }
  for (size_t at = 0; at < names.size(); ++at) {
    if (!slots.empty() && slots[at] == 0) continue;
    v1::HostGrant& host = allocation.hosts.emplace_back();
    host.set_name(RANKD_TRY(within(nodes.name, parse_host_name(names[at]))));
    host.set_slots(slots.empty() ? 0 : slots[at]);
    host.set_cpus_per_slot(cpus_per_task);
  }
  return {};
}

Result<SchedulerAllocation> read_slurm(const Environment& environment) {
  SchedulerAllocation allocation;
  for (const Environment& component : slurm_components(environment))
    RANKD_TRY(read_slurm_component(component, allocation));
  return allocation;
}

Result<SchedulerAllocation> read_flux() {
  SchedulerAllocation allocation;
  for (const FluxBroker& broker : RANKD_TRY(ask_flux()))
    RANKD_TRY(add_slots(allocation.hosts, broker.host, broker.cores));
  return allocation;
}

Result<SchedulerAllocation> read_scheduler(Scheduler scheduler, const Environment& environment) {
  if (scheduler == Scheduler::kLsf) return read_lsf(environment);
  if (scheduler == Scheduler::kSlurm) return read_slurm(environment);
  if (scheduler == Scheduler::kFlux) return read_flux();
  const bool is_pbs = scheduler == Scheduler::kPbs;
  const TextFile file =
      RANKD_TRY(Variable(environment, {is_pbs ? "PBS_NODEFILE" : "PE_HOSTFILE"}).read_file());
  return SchedulerAllocation{RANKD_TRY(is_pbs ? parse_slot_file(file) : parse_pe_hostfile(file))};
}

// Both "0,1:1,0" and "0:1,1:0" are core 1 of package 0 and core 0 of package 1.
Result<> read_pe_binding(std::string_view text, v1::HostGrant& host) {
  // Without a binding the column has a placeholder, such as UNDEFINED or <NULL>, or the queue's
  // range of processors.
  const size_t first_mark = text.find_first_of(",:");
  if (first_mark == std::string_view::npos) return {};
  const char inner = text[first_mark];
  for (const std::string_view pair : split(text, inner == ',' ? ':' : ',')) {
    const std::vector<std::string_view> numbers = split(pair, inner);
    if (numbers.size() != 2) return fail("\"{:.80}\" is not a pair PACKAGE{}CORE", pair, inner);
    v1::LogicalCores& cores = *host.add_cores();
    cores.set_package(RANKD_TRY(parse_count(numbers[0], 0, kMaxHardwareNumber)));
    cores.set_cores(std::to_string(RANKD_TRY(parse_count(numbers[1], 0, kMaxHardwareNumber))));
  }
  return {};
}

// Slurm before 23.02 has no variable for the end of a job.
std::optional<int64_t> ask_slurm_for_end(const Environment& environment) {
  const auto job = parse_number<uint32_t>(Variable(environment, {"SLURM_JOB_ID"}).value);
  if (!job) return std::nullopt;
  // An array's id also selects the array's other jobs, so each line names its own.
  const std::string prefix = fmt::format("{}=", *job);
  const std::string answer =
      command_output(fmt::format("squeue --noheader --jobs={} --format=%A=%L", *job)).value_or("");
  for (const std::string_view line : split_words(answer)) {
    if (!line.starts_with(prefix)) continue;
    if (const Result<uint64_t> left_ms = parse_duration_ms(line.substr(prefix.size())))
      return time(nullptr) + static_cast<int64_t>(*left_ms / 1000);
  }
  return std::nullopt;
}

}  // namespace

bool is_beside_slurm_job(const Environment& environment) {
  // salloc sets SLURM_SUBMIT_HOST. An environment in which a user has set only the node list by
  // hand lacks it.
  if (find_scheduler(environment) != Scheduler::kSlurm || !environment.get("SLURM_SUBMIT_HOST"))
    return false;
  if (!environment.get("SLURMD_NODENAME")) return true;
  // An salloc inside another job's step inherits SLURMD_NODENAME, so look at our ancestors to see
  // what started us.
  for (pid_t pid = getppid(); pid > 1;
       pid = read_process_state(pid).value_or(ProcessState()).parent) {
    const std::string program = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
    if (program == "salloc\n" || program == "slurmstepd\n") return program == "salloc\n";
  }
  return false;
}

bool is_in_slurm_job(const Environment& environment) {
  // Without a job's id, srun would ask for a new allocation.
  return find_scheduler(environment) == Scheduler::kSlurm && environment.get("SLURM_JOB_ID");
}

bool is_in_slurm_step(const Environment& environment) {
  // Slurm numbers its own steps, such as the shell of salloc, from here up.
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  const auto step = parse_number<uint32_t>(environment.get("SLURM_STEP_ID").value_or(""));
  return is_in_slurm_job(environment) && step.value_or(kFirstSpecialStep) < kFirstSpecialStep;
}

std::optional<Scheduler> find_scheduler(const Environment& environment) {
  // Flux is often started inside another scheduler's allocation. A task of `flux run` has a job
  // id, and was given only its own CPUs, not the whole instance.
  if (Variable(environment, {"FLUX_URI"}) && !Variable(environment, {"FLUX_JOB_ID"}))
    return Scheduler::kFlux;
  // Slurm comes next, because its wrappers for other schedulers set their variables too.
  if (slurm_node_list(environment) || is_heterogeneous(environment)) return Scheduler::kSlurm;
  if (Variable(environment,
               {"LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS", "LSB_AFFINITY_HOSTFILE"}))
    return Scheduler::kLsf;
  if (Variable(environment, {"PBS_NODEFILE"})) return Scheduler::kPbs;
  if (Variable(environment, {"PE_HOSTFILE"})) return Scheduler::kGridEngine;
  return std::nullopt;
}

Result<SchedulerAllocation> read_allocation(const Environment& environment) {
  const std::optional<Scheduler> scheduler = find_scheduler(environment);
  if (!scheduler) return SchedulerAllocation();
  SchedulerAllocation allocation = RANKD_TRY(read_scheduler(*scheduler, environment));
  // An empty LSF affinity file without a host list is treated as no allocation, and not as an
  // error.
  const bool says_nothing = scheduler == Scheduler::kLsf &&
                            !Variable(environment, {"LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE"});
  if (allocation.hosts.empty() && !says_nothing)
    return fail("the scheduler's allocation has no host with a slot");
  return allocation;
}

std::optional<int64_t> read_allocation_end(const Environment& environment) {
  if (find_scheduler(environment) == Scheduler::kFlux) {
    if (const std::optional<uint32_t> left = ask_flux_time_left()) return time(nullptr) + *left;
  }
  // A Flux instance without a limit of its own may be inside a Slurm job.
  const auto end = parse_number<uint32_t>(Variable(environment, {"SLURM_JOB_END_TIME"}).value);
  return end ? std::optional<int64_t>(*end) : ask_slurm_for_end(environment);
}

std::vector<Environment> slurm_components(const Environment& environment) {
  if (!is_heterogeneous(environment)) return {environment};
  const std::vector<std::string> entries = environment.entries();
  std::vector<Environment> components;
  for (;;) {
    const std::string suffix = fmt::format("_HET_GROUP_{}", components.size());
    Environment component;
    for (const std::string_view entry : entries) {
      const std::string_view name = entry.substr(0, entry.find('='));
      if (name.ends_with(suffix))
        component.set(name.substr(0, name.size() - suffix.size()), entry.substr(name.size() + 1));
    }
    if (!slurm_node_list(component)) return components;
    components.push_back(std::move(component));
  }
}

Result<std::vector<std::string>> slurm_hosts(const Environment& component) {
  const Variable nodes = slurm_node_list(component);
  return within(nodes.name, expand_host_list(nodes.value));
}

Result<std::vector<v1::RankPlace>> parse_lsf_affinity_file(const TextFile& file) {
  std::vector<v1::RankPlace> tasks;
  RANKD_TRY(file.for_each_line([&](std::string_view line, size_t) -> Result<> {
    const std::string closed = close_up(line, ",");
    const std::vector<std::string_view> words = split_words(closed);
    if (words.size() < 2 || words.size() > 4)
      return fail("\"{:.80}\" is not of the form \"HOST CPUS [NUMA_NODES POLICY]\"", line);
    v1::RankPlace& task = tasks.emplace_back();
    task.set_host(RANKD_TRY(parse_host_name(words[0])));
    task.set_cpus(RANKD_TRY(parse_number_list(words[1])));
    if (words.size() == 2) return {};
    const std::string mems = RANKD_TRY(parse_number_list(words[2]));
    if (words.size() == 3 || words[3] == "0") return {};
    if (words[3] != "1" && words[3] != "2")
      return fail("the memory policy \"{:.80}\" is not 1 (local only) or 2 (local preferred)",
                  words[3]);
    task.set_mems(mems);
    task.set_mem_policy(words[3] == "1" ? v1::MEMORY_POLICY_BIND : v1::MEMORY_POLICY_PREFERRED);
    return {};
  }));
  return tasks;
}

Result<std::vector<v1::HostGrant>> parse_slot_file(const TextFile& file) {
  Grants grants;
  RANKD_TRY(file.for_each_line(
      [&](std::string_view line, size_t) { return add_slots(grants, line, 1); }));
  return grants;
}

Result<std::vector<v1::HostGrant>> parse_pe_hostfile(const TextFile& file) {
  Grants grants;
  RANKD_TRY(file.for_each_line([&](std::string_view line, size_t) -> Result<> {
    const std::string closed = close_up(line, ",:");
    const std::vector<std::string_view> words = split_words(closed);
    if (words.size() < 2 || words.size() > 4)
      return fail("\"{:.80}\" is not of the form \"HOST SLOTS QUEUE BINDING\"", line);
    v1::HostGrant host;
    host.set_name(RANKD_TRY(parse_host_name(words[0])));
    host.set_slots(RANKD_TRY(parse_count(words[1], 0, kMaxRanks)));
    if (words.size() == 4) RANKD_TRY(read_pe_binding(words[3], host));
    if (host.slots() != 0) grants.push_back(std::move(host));
    return {};
  }));
  return grants;
}

Result<std::vector<uint32_t>> parse_slurm_counts(std::string_view text) {
  std::vector<uint32_t> counts;
  for (const std::string_view written : split(text, ',')) {
    const std::string_view piece = trim(written);
    const size_t open = piece.find("(x");
    uint32_t repeats = 1;
    if (open != std::string_view::npos) {
      if (!piece.ends_with(')')) return fail("\"{:.80}\" is not a count such as 2 or 2(x3)", piece);
      repeats = RANKD_TRY(
          parse_count(piece.substr(open + 2, piece.size() - open - 3), 1, kMaxHosts, piece));
    }
    if (counts.size() + repeats > kMaxHosts)
      return fail("it has counts for more than {} hosts", kMaxHosts);
    counts.insert(counts.end(), repeats,
                  RANKD_TRY(parse_count(piece.substr(0, open), 0, kMaxRanks, piece)));
  }
  return counts;
}

}  // namespace rankd
