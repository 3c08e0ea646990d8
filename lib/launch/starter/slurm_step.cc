#include "lib/launch/starter/slurm_step.h"

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/sets/host_list.h"
#include "lib/base/sets/host_name.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

// The beginnings of srun's input variables, after "SLURM_". Those that are left out say which job
// this is, or hold for all of its steps: the network, frequencies, profiling and task prologs.
constexpr auto kStepVariables = std::to_array<std::string_view>(
    {// Tasks and their CPUs.
     "NPROCS", "NTASKS", "CPUS_PER_", "CPU_BIND", "NCORES_PER_SOCKET", "NSOCKETS_PER_NODE",
     "THREAD", "CORE_SPEC", "HINT", "DISTRIBUTION", "DIST_PLANESIZE", "HOSTFILE",
     "ARBITRARY_NODELIST", "EXACT", "EXCLUSIVE", "OVERCOMMIT", "OVERLAP", "EXTERNAL_LAUNCHER",
     // Memory, GPUs and other resources.
     "MEM_", "GPUS", "GPU_BIND", "GRES", "STEP_GRES", "TRES_", "RESV_PORTS", "CONSTRAINT",
     // Streams.
     "STDINMODE", "STDOUTMODE", "STDERRMODE", "LABELIO", "OPEN_MODE", "UNBUFFEREDIO", "DEBUG",
     // The step's start and end.
     "BCAST", "COMPRESS", "SEND_LIBS", "TEST_EXEC", "EXPORT_ENV", "MPI_TYPE", "REMOTE_CWD",
     "WORKING_DIR", "PROLOG", "EPILOG", "IMMEDIATE", "TIMELIMIT", "SIGNAL", "WAIT", "NO_KILL",
     "KILL_BAD_EXIT", "OOM_KILL_STEP", "DISABLE_STATUS", "SRUN_MULTI",
     // Only a new allocation can use these, and inside one some are errors.
     "ACCOUNT", "PARTITION", "QOS", "RESERVATION", "DEPENDENCY", "BURST_BUFFER", "DELAY_BOOT",
     "POWER", "REQ_SWITCH", "SPREAD_", "CONSOLIDATE_SEGMENTS", "USE_MIN_NODES", "WCKEY"});

bool shapes_a_step(std::string_view name) {
  constexpr std::string_view kSlurm = "SLURM_";
  if (name.starts_with("SRUN_") || name == "SLURMD_DEBUG") return true;
  return name.starts_with(kSlurm) && std::ranges::any_of(kStepVariables, [&](auto beginning) {
           return name.substr(kSlurm.size()).starts_with(beginning);
         });
}

Environment without_step_variables(Environment environment) {
  environment.erase_if(shapes_a_step);
  return environment;
}

// A step asks for GPUs in its job's words, unless it has words of its own. A count for the whole
// job is too many for a part of its hosts, and a count for each task too few for a daemon.
bool counts_gpus_across_tasks(const Environment& job) {
  // Slurm 24.11 gives --gpus-per-task only in SLURM_TRES_PER_TASK.
  return job.get("SLURM_GPUS") || job.get("SLURM_GPUS_PER_TASK") ||
         job.get("SLURM_NTASKS_PER_GPU") ||
         job.get("SLURM_TRES_PER_TASK").value_or("").contains("gres/gpu");
}

}  // namespace

bool joins_slurm_step(const Environment& job, bool has_other_hosts) {
  return is_beside_slurm_job(job) ||
         (is_in_slurm_job(job) && (has_other_hosts || !is_in_slurm_step(job)));
}

SlurmSteps::SlurmSteps(Argv srun, const Environment& job)
    : srun_(std::move(srun)),
      components_(slurm_components(job)),
      environment_(without_step_variables(job)) {}

// --external-launcher is not among these. Slurm ignores --no-kill for such a step, and would kill
// every daemon when one node fails.
Argv SlurmSteps::options_for(const std::vector<std::string>& hosts, size_t component) const {
  Argv options(srun_.begin() + 1, srun_.end());
  if (components_.size() > 1) options.push_back(fmt::format("--het-group={}", component));
  return joined(std::move(options),
                {"--nodelist=" + compress_host_list(hosts), fmt::format("--nodes={}", hosts.size()),
                 fmt::format("--ntasks={}", hosts.size()), "--ntasks-per-node=1", "--whole",
                 "--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=all",
                 "--no-kill", "--kill-on-bad-exit=0", "--wait=0"});
}

Result<Argv> SlurmSteps::for_daemons(std::span<const std::string> hosts,
                                     const Argv& command) const {
  // A host that two components share has one daemon, in the first.
  std::map<std::string, size_t, std::less<>> component_of;
  for (size_t component = 0; components_.size() > 1 && component < components_.size();
       ++component) {
    for (const std::string& host : RANKD_TRY(slurm_hosts(components_[component])))
      component_of.try_emplace(std::string(first_label(host)), component);
  }
  std::map<size_t, std::vector<std::string>> hosts_of;
  for (const std::string& host : hosts) {
    const auto found = component_of.find(first_label(host));
    hosts_of[found == component_of.end() ? 0 : found->second].push_back(host);
  }
  Argv argv{srun_.front()};
  for (const auto& [component, some] : hosts_of) {
    if (argv.size() > 1) argv.emplace_back(":");
    argv = joined(std::move(argv), options_for(some, component));
    argv.emplace_back("--job-name=rankd");
    // Slurm does not count a step's GPUs by socket, and gives such a step all that the job has on
    // each host.
    if (counts_gpus_across_tasks(components_[component]))
      argv.insert(argv.end(), {"--gpus-per-socket=1", "--sockets-per-node=1"});
    argv = joined(std::move(argv), command);
  }
  return argv;
}

Result<Argv> SlurmSteps::for_relay(const Argv& command) const {
  const std::string host = RANKD_TRY(slurm_hosts(components_.front())).front();
  const Argv srun = joined({srun_.front()}, options_for({host}, 0));
  return joined(joined(srun, {"--job-name=rankd-signals", "--gres=none"}), command);
}

}  // namespace rankd
