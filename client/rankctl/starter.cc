#include "client/rankctl/starter.h"

#include <unistd.h>

#include <algorithm>

#include "client/rankctl/tether.h"
#include "lib/base/text.h"
#include "lib/cluster/job_daemons.h"
#include "lib/formats/flux.h"
#include "lib/formats/scheduler.h"
#include "lib/os/spawn.h"
#include "lib/report/wording.h"
#include "lib/sets/host_name.h"

namespace rankd {
namespace {

bool is_on_path(const std::string& program, const Environment& environment) {
  return std::ranges::any_of(program_paths(program, environment.get("PATH").value_or("")),
                             [](const auto& path) { return access(path.c_str(), X_OK) == 0; });
}

std::vector<std::string> default_words(const Environment& environment) {
  const std::optional<Scheduler> scheduler = find_scheduler(environment);
  if (scheduler == Scheduler::kSlurm) return {"srun"};
  if (scheduler == Scheduler::kLsf) return {"blaunch"};
  if (scheduler == Scheduler::kGridEngine) return {"qrsh", "-inherit", "-V"};
  if (scheduler == Scheduler::kFlux) return {"flux", "exec"};
  if (scheduler == Scheduler::kPbs) {
    // PBS Professional has both, and its pbsdsh cannot name a host.
    const bool is_torque =
        !is_on_path("pbs_tmrsh", environment) && is_on_path("pbsdsh", environment);
    return {is_torque ? "pbsdsh" : "pbs_tmrsh"};
  }
  return {"ssh", "-x", "-o", "ServerAliveInterval=30"};
}

std::vector<std::string> choose_words(std::vector<std::string> rsh,
                                      const Environment& environment) {
  if (!rsh.empty() && rsh.front() != kDefaultStarter) return rsh;
  std::vector<std::string> words = default_words(environment);
  if (!rsh.empty()) words.insert(words.end(), rsh.begin() + 1, rsh.end());
  return words;
}

}  // namespace

Starter::Starter(std::vector<std::string> rsh, Environment environment)
    : words_(choose_words(std::move(rsh), environment)), environment_(std::move(environment)) {
  const std::string_view program = split(words_.front(), '/').back();
  if (program == "blaunch") kind_ = Kind::kLsf;
  if (program == "pbs_tmrsh") kind_ = Kind::kPbs;
  if (program == "pbsdsh") kind_ = Kind::kTorque;
  if (program == "qrsh") kind_ = Kind::kGridEngine;
  if (program == "flux") kind_ = Kind::kFlux;
  if (program == "srun") {
    kind_ = Kind::kSlurm;
    environment_ = slurm_.emplace(words_, environment_).environment();
  }
  list_forwarded_variables(environment_);
}

Result<std::vector<StarterCommand>> Starter::commands(
    std::span<const std::string> hosts, const Logins& logins,
    const std::vector<std::string>& tether) const {
  std::vector<StarterCommand> commands;
  if (hosts.empty()) return commands;
  for (const std::string& host : hosts) {
    if (kind_ == Kind::kShell) break;
    RANKD_TRY(check_own_login(host, logins.find(host),
                              words_.front() + " starts daemons only as you; pass --rsh ssh"));
  }
  if (kind_ == Kind::kSlurm) return slurm_commands(hosts, tether);
  if (kind_ == Kind::kFlux) return flux_commands(hosts, tether);
  for (const std::string& host : hosts)
    commands.push_back(host_command(host, logins.find(host), tether));
  return commands;
}

StarterCommand Starter::host_command(const std::string& host, const Login& login,
                                     const std::vector<std::string>& tether) const {
  std::vector<std::string> argv = words_;
  if (kind_ == Kind::kShell) {
    // Of two ports or users, ssh takes the first, and the host's own must win.
    std::vector<std::string> own;
    if (!login.user.empty()) own.insert(own.end(), {"-l", login.user});
    if (login.port != 0) own.insert(own.end(), {"-p", std::to_string(login.port)});
    const bool is_ssh = split(argv.front(), '/').back() == "ssh";
    argv.insert(is_ssh ? argv.begin() + 1 : argv.end(), own.begin(), own.end());
  }
  if (kind_ == Kind::kTorque) argv.emplace_back("-h");
  argv.push_back(host);
  const bool runs_a_shell = kind_ == Kind::kShell || kind_ == Kind::kGridEngine;
  for (const std::string& word : tether) argv.push_back(runs_a_shell ? quote_words({word}) : word);
  argv.insert(argv.end(), {"--name", host});
  return {{host}, std::move(argv)};
}

Result<std::vector<StarterCommand>> Starter::slurm_commands(
    std::span<const std::string> hosts, const std::vector<std::string>& tether) const {
  std::vector<StarterCommand> commands;
  for (SlurmStep& step : RANKD_TRY(slurm_->for_daemons(hosts))) {
    step.argv.insert(step.argv.end(), tether.begin(), tether.end());
    commands.push_back({std::move(step.hosts), std::move(step.argv)});
  }
  return commands;
}

Result<std::vector<StarterCommand>> Starter::flux_commands(
    std::span<const std::string> hosts, const std::vector<std::string>& tether) const {
  const std::vector<FluxBroker> brokers = RANKD_TRY(ask_flux());
  std::vector<StarterCommand> commands;
  for (const std::string& host : hosts) {
    const auto broker = std::ranges::find_if(
        brokers, [&](const FluxBroker& each) { return is_same_host(each.host, host); });
    if (broker == brokers.end()) return fail("the Flux instance has no host {} that is up", host);
    std::vector<std::string> argv = words_;
    argv.push_back(fmt::format("--rank={}", broker->rank));
    // `flux exec` copies this host's variables, and knows nothing of that host's GPUs.
    if (!broker->gpus.empty())
      argv.insert(argv.end(), {"env", "CUDA_VISIBLE_DEVICES=" + broker->gpus});
    argv.insert(argv.end(), tether.begin(), tether.end());
    argv.insert(argv.end(), {"--name", host});
    commands.push_back({{host}, std::move(argv)});
  }
  return commands;
}

}  // namespace rankd
