#include "lib/launch/starter/slurm_step.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"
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

// Slurm has the option since 23.11. This asks no server.
bool takes_external_launcher(const std::string& srun, const Environment& environment) {
  const Fd null = open_file("/dev/null", O_RDWR).value_or(Fd());
  const Result<Child> child = spawn({.paths = helper_paths(srun, environment),
                                     .argv = {srun, "--external-launcher", "--version"},
                                     .environment = environment.entries(),
                                     .directory = ".",
                                     .fds = {null.get(), null.get(), null.get()}});
  int status = 0;
  return child && waitpid(child->pid, &status, 0) == child->pid && status == 0;
}

// A step asks for GPUs in its job's words, unless it has words of its own. A count for the whole
// job is too many for a part of its hosts, and a count for each task too few for a daemon.
bool counts_gpus_across_tasks(const Environment& job) {
  return job.get("SLURM_GPUS") || job.get("SLURM_GPUS_PER_TASK") || job.get("SLURM_NTASKS_PER_GPU");
}

}  // namespace

SlurmSteps::SlurmSteps(std::vector<std::string> srun, const Environment& job)
    : srun_(std::move(srun)),
      components_(slurm_components(job)),
      environment_(without_step_variables(job)),
      has_external_launcher_(takes_external_launcher(srun_.front(), environment_)) {}

SlurmStep SlurmSteps::step(std::vector<std::string> hosts, size_t component) const {
  std::vector<std::string> argv = srun_;
  if (components_.size() > 1) argv.push_back(fmt::format("--het-group={}", component));
  if (has_external_launcher_) argv.emplace_back("--external-launcher");
  argv.insert(argv.end(),
              {"--nodelist=" + compress_host_list(hosts), fmt::format("--nodes={}", hosts.size()),
               fmt::format("--ntasks={}", hosts.size()), "--ntasks-per-node=1", "--whole",
               "--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=all",
               "--no-kill", "--kill-on-bad-exit=0", "--wait=0"});
  return {std::move(hosts), std::move(argv)};
}

Result<std::vector<SlurmStep>> SlurmSteps::for_daemons(std::span<const std::string> hosts) const {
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
  std::vector<SlurmStep> steps;
  for (auto& [component, some] : hosts_of) {
    std::vector<std::string>& argv = steps.emplace_back(step(std::move(some), component)).argv;
    argv.emplace_back("--job-name=rankd");
    // Slurm does not count a step's GPUs by socket, and gives such a step all that the job has on
    // each host. An external launcher's step has them anyway.
    if (!has_external_launcher_ && counts_gpus_across_tasks(components_[component]))
      argv.insert(argv.end(), {"--gpus-per-socket=1", "--sockets-per-node=1"});
  }
  return steps;
}

Result<SlurmStep> SlurmSteps::for_relay() const {
  SlurmStep relay = step({RANKD_TRY(slurm_hosts(components_.front())).front()}, 0);
  relay.argv.insert(relay.argv.end(), {"--job-name=rankd-signals", "--gres=none"});
  return relay;
}

}  // namespace rankd
