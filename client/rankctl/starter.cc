#include "client/rankctl/starter.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/formats/scheduler.h"
#include "lib/report/wording.h"
#include "lib/sets/host_list.h"

namespace rankd {
namespace {

std::vector<std::string> default_words(const Environment& environment) {
  const std::optional<Scheduler> scheduler = find_scheduler(environment);
  if (scheduler == Scheduler::kSlurm) return {"srun"};
  if (scheduler == Scheduler::kLsf) return {"blaunch"};
  if (scheduler == Scheduler::kPbs) return {"pbs_tmrsh"};
  if (scheduler == Scheduler::kGridEngine) return {"qrsh", "-inherit", "-V"};
  return {"ssh", "-x", "-o", "ServerAliveInterval=30"};
}

// srun would read these as options. They describe the user's tasks, not a daemon for each node.
bool shapes_a_step(std::string_view name) {
  constexpr std::array<std::string_view, 17> kPrefixes{
      "CPU_BIND",         "CPUS_PER_",     "DISTRIBUTION", "EXACT",      "EXCLUSIVE",
      "GPU_BIND",         "GPUS_PER_TASK", "HINT",         "HOSTFILE",   "LABELIO",
      "MEM_BIND",         "NPROCS",        "NTASKS",       "STDERRMODE", "STDOUTMODE",
      "THREADS_PER_CORE", "TRES_PER_TASK"};
  if (name == "SRUN_CPUS_PER_TASK") return true;
  return name.starts_with("SLURM_") && std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
           return name.substr(name.find('_') + 1).starts_with(prefix);
         });
}

}  // namespace

Starter::Starter(std::vector<std::string> rsh, Environment environment)
    : words_(rsh.empty() ? default_words(environment) : std::move(rsh)),
      environment_(std::move(environment)) {
  const std::string_view program = split(words_.front(), '/').back();
  if (program == "srun") kind_ = Kind::kSlurm;
  if (program == "blaunch") kind_ = Kind::kLsf;
  if (program == "pbs_tmrsh") kind_ = Kind::kPbs;
  if (kind_ == Kind::kSlurm) environment_.erase_if(shapes_a_step);
}

std::vector<StarterCommand> Starter::commands(std::span<const std::string> hosts,
                                              const std::vector<std::string>& tether) const {
  std::vector<StarterCommand> commands;
  if (kind_ == Kind::kSlurm && !hosts.empty()) {
    // One step, with all that the job has on each node, which other steps may share.
    std::vector<std::string> argv = words_;
    argv.insert(argv.end(),
                {"--job-name=rankd", "--nodelist=" + compress_host_list(hosts),
                 fmt::format("--nodes={}", hosts.size()), fmt::format("--ntasks={}", hosts.size()),
                 "--ntasks-per-node=1", "--whole", "--overlap", "--cpu-bind=none", "--mpi=none",
                 "--export=ALL", "--input=all", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"});
    argv.insert(argv.end(), tether.begin(), tether.end());
    commands.push_back({{hosts.begin(), hosts.end()}, std::move(argv)});
    return commands;
  }
  for (const std::string& host : hosts) {
    std::vector<std::string> argv = words_;
    argv.push_back(host);
    for (const std::string& word : tether) {
      argv.push_back(kind_ == Kind::kShell ? quote_words({word}) : word);
    }
    argv.insert(argv.end(), {"--name", host});
    commands.push_back({{host}, std::move(argv)});
  }
  return commands;
}

}  // namespace rankd
