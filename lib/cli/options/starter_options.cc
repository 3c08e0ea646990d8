#include "lib/cli/options/starter_options.h"

#include <unistd.h>

#include <ranges>

#include "lib/base/os/spawn.h"
#include "lib/base/os/tcp.h"
#include "lib/cli/options/launcher_profile.h"
#include "lib/client/own_daemons.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/formats/shell_words.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

using Command = std::vector<std::string>;

// An option, or else the first of the variables.
std::optional<Setting> option_or_variable(std::span<const Segment> segments, OptionKey option,
                                          const LaunchVariables& variables,
                                          std::string_view names) {
  const GivenOption* given = find_given(segments, option);
  return given != nullptr ? Setting{given->spelling, given->values[0]} : variables.find(names);
}

Result<Command> words_of(const std::optional<Setting>& setting) {
  return setting ? within(setting->source, split_command(setting->value)) : Command();
}

// Hydra's -launcher names a kind of starter. We find a scheduler's own without being told.
Result<> apply_hydra_launcher(const std::optional<Setting>& kind, Command& command) {
  if (!kind || !command.empty()) return {};
  if (kind->value == "ssh") command = {"ssh", "-x"};
  if (kind->value == "rsh") command = {"rsh"};
  if (kind->value != "manual") return {};
  return fail("{} manual is not supported: rankrun starts its own daemons", kind->source);
}

bool imitates_hydra(const LauncherProfile& profile) {
  return &profile == &kMpichProfile || &profile == &kIntelProfile;
}

// Hydra gives ssh's options to whichever program stands in for ssh, and a wrapper may count on
// finding the host after them.
void add_hydra_ssh_options(const std::optional<Setting>& kind, const Environment& caller,
                           const LauncherProfile& profile, Command& command) {
  const bool stands_in_for_ssh = kind ? kind->value == "ssh" : !find_scheduler(caller);
  if (!imitates_hydra(profile) || !stands_in_for_ssh || command.empty()) return;
  if (&profile == &kIntelProfile) command.emplace_back("-q");
  command.emplace_back("-x");
}

// Open MPI's agent may list alternatives, as in "ssh : rsh". The first that is installed counts.
Command first_installed(const Command& alternatives, const Environment& caller) {
  const auto can_run = [](const std::string& path) { return access(path.c_str(), X_OK) == 0; };
  for (const auto words : std::views::split(alternatives, std::string(":"))) {
    if (!words.empty() && std::ranges::any_of(helper_paths(words.front(), caller), can_run))
      return {words.begin(), words.end()};
  }
  return {alternatives.begin(), std::ranges::find(alternatives, ":")};
}

// Open MPI turns the forwarding of X11 off, unless the user has chosen.
void add_open_mpi_ssh_options(Command& command) {
  if (command.empty() || split(command.front(), '/').back() != "ssh") return;
  if (std::ranges::none_of(command, [](const std::string& word) { return to_lower(word) == "-x"; }))
    command.insert(command.begin() + 1, "-x");
}

// The variables for these parameters of Open MPI's daemons. Release 5 takes either prefix.
std::string open_mpi_variables(std::string_view parameters) {
  std::string names;
  for (const std::string_view parameter : split_words(parameters))
    names += fmt::format(" PRTE_MCA_{0} OMPI_MCA_{0}", parameter);
  return names;
}

Result<bool> is_on(const LaunchVariables& variables, std::string_view parameters) {
  const std::optional<Setting> setting = variables.find(open_mpi_variables(parameters));
  return setting ? within(setting->source, parse_switch(setting->value)) : false;
}

std::string port_range_variables(const LauncherProfile& profile) {
  std::string names = fmt::format("{} I_MPI_PORT_RANGE", kPortRangeVariable);
  for (const char* ports :
       {"static_ipv4_ports", "dynamic_ipv4_ports", "static_ipv6_ports", "dynamic_ipv6_ports"})
    names += open_mpi_variables(fmt::format("oob_tcp_{0} prte_{0} rml_base_{0}", ports));
  if (imitates_hydra(profile) || &profile == &kRankrunProfile) {
    names +=
        " MPIR_CVAR_CH3_PORT_RANGE MPIR_PARAM_CH3_PORT_RANGE MPICH_CH3_PORT_RANGE"
        " MPIR_CVAR_PORTRANGE MPIR_CVAR_PORT_RANGE MPIR_PARAM_PORTRANGE MPIR_PARAM_PORT_RANGE"
        " MPICH_PORTRANGE MPICH_PORT_RANGE MPIEXEC_PORTRANGE MPIEXEC_PORT_RANGE";
  }
  return names;
}

std::optional<Setting> find_interfaces(std::span<const Segment> segments,
                                       const LaunchVariables& variables) {
  const std::string names =
      fmt::format("{} I_MPI_HYDRA_IFACE HYDRA_IFACE{}", kInterfacesVariable,
                  open_mpi_variables("prte_if_include oob_tcp_if_include oob_tcp_include"));
  if (auto chosen = option_or_variable(segments, OptionKey::kInterfaces, variables, names))
    return chosen;
  std::optional<Setting> avoided =
      variables.find(open_mpi_variables("prte_if_exclude oob_tcp_if_exclude oob_tcp_exclude"));
  if (avoided) avoided->value.insert(0, "^");
  return avoided;
}

// Hydra has MPICH's own TCP traffic use its interface too.
void pass_interface_to_mpich(const std::string& interface, v1::JobSpec& spec) {
  constexpr std::string_view kVariable = "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE=";
  const auto sets_it = [&](std::string_view entry) { return entry.starts_with(kVariable); };
  const bool is_one_name = interface.find_first_of("^,/") == std::string::npos;
  if (is_one_name && std::ranges::none_of(spec.environment(), sets_it))
    spec.add_environment(std::string(kVariable) + interface);
}

}  // namespace

Result<> apply_open_mpi_agent(const LaunchVariables& variables, Command& command) {
  if (command.empty()) {
    command = RANKD_TRY(words_of(
        variables.find("PRTE_MCA_plm_ssh_agent OMPI_MCA_plm_ssh_agent OMPI_MCA_plm_rsh_agent "
                       "OMPI_MCA_orte_rsh_agent")));
  }
  command = first_installed(command, variables.environment);
  if (command.empty() && find_scheduler(variables.environment) == Scheduler::kGridEngine &&
      RANKD_TRY(is_on(variables, "plm_rsh_disable_qrsh plm_ssh_disable_qrsh"))) {
    command = {"ssh", "-x"};
  }
  for (const char* names :
       {"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args OMPI_MCA_plm_ssh_args"}) {
    for (std::string& word : RANKD_TRY(words_of(variables.find(names)))) {
      if (command.empty()) command.emplace_back("ssh");
      command.push_back(std::move(word));
    }
  }
  return {};
}

Result<std::vector<std::string>> choose_starter(std::span<const Segment> segments,
                                                const LaunchVariables& variables,
                                                const LauncherProfile& profile) {
  Command command =
      RANKD_TRY(words_of(option_or_variable(segments, OptionKey::kRsh, variables, "")));
  const GivenOption* rsh = find_given(segments, OptionKey::kRsh);
  if (rsh != nullptr && command.empty()) return fail("{}: the command is empty", rsh->spelling);
  const bool is_from_option = !command.empty();
  if (profile.adjust_starter != nullptr) {
    RANKD_TRY(profile.adjust_starter(variables, command));
    if (&profile == &kOpenMpiProfile && !is_from_option) add_open_mpi_ssh_options(command);
    // Hydra's arguments were not meant for Open MPI's agent.
    if (!command.empty() && !is_from_option) return command;
  }

  if (command.empty()) {
    command = RANKD_TRY(words_of(
        variables.find("I_MPI_HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC")));
  }
  const std::optional<Setting> kind =
      option_or_variable(segments, OptionKey::kLauncher, variables, profile.starter_kind_variables);
  // --rsh is rankrun's own spelling, and gives the whole command.
  if (rsh == nullptr || !rsh->spelling.ends_with("-rsh"))
    add_hydra_ssh_options(kind, variables.environment, profile, command);
  RANKD_TRY(apply_hydra_launcher(kind, command));
  for (const char* names : {"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS",
                            "HYDRA_LAUNCH_EXTRA_ARGS"}) {
    Command more = RANKD_TRY(
        words_of(option_or_variable(segments, OptionKey::kLauncherArguments, variables, names)));
    // Slurm puts this in every job's variables. The daemons' step must not have it.
    std::erase(more, "--external-launcher");
    if (more.empty()) continue;
    if (command.empty()) command.emplace_back(kDefaultStarter);
    command.insert(command.end(), more.begin(), more.end());
    break;
  }
  return command;
}

Result<> choose_host_access(std::span<const Segment> segments, const LaunchVariables& variables,
                            Invocation& run) {
  const LauncherProfile& profile = *run.profile;
  HostAccess& chosen = run.access;
  if (const std::optional<Setting> ports = option_or_variable(
          segments, OptionKey::kPortRange, variables, port_range_variables(profile))) {
    chosen.ports = RANKD_TRY(within(ports->source, PortRange::parse(ports->value))).to_string();
  }
  if (const std::optional<Setting> interfaces = find_interfaces(segments, variables)) {
    chosen.interfaces = interfaces->value;
    chosen.interfaces_source = interfaces->source;
    if (&profile == &kMpichProfile) pass_interface_to_mpich(chosen.interfaces, run.spec);
  }
  if (const GivenOption* name = find_given(segments, OptionKey::kOwnName))
    chosen.own_name = name->values[0];
  if (const GivenOption* prefix = find_given(segments, OptionKey::kPrefix))
    chosen.prefix = prefix->values[0];
  chosen.joins_user_to_host = imitates_hydra(profile) || &profile == &kOpenMpiProfile;
  chosen.avoids_tree = RANKD_TRY(is_on(variables, "plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn"));
  return {};
}

Result<> check_hydra_choices(std::span<const Segment> segments, const Environment& caller,
                             const v1::JobSpec& spec) {
  const GivenOption* launcher = find_given(segments, OptionKey::kLauncher);
  const GivenOption* manager = find_given(segments, OptionKey::kResourceManager);
  if ((launcher == nullptr && manager == nullptr) || !OwnDaemons::are_needed(spec, caller))
    return {};
  const std::string kind = launcher == nullptr ? "ssh" : launcher->values[0];
  // A batch script runs on the host of an allocation that has only one.
  if (kind == "fork" && spec.placement().grant_size() != 1) {
    return fail("{} fork would run the ranks of other hosts on this one; name no other host",
                launcher->spelling);
  }
  if (kind != "ssh" && kind != "rsh" && kind != "pdsh" && !find_scheduler(caller)) {
    return fail("{} {:.40} needs that scheduler's allocation, and this run is in none",
                launcher->spelling, kind);
  }
  const auto names_hosts = [](const v1::App& app) { return !app.placement().hosts().empty(); };
  if (manager != nullptr && manager->values[0] == "user" && spec.placement().hosts().empty() &&
      std::ranges::none_of(spec.apps(), names_hosts)) {
    return fail("{} user would pass over the allocation; name the hosts with -hosts",
                manager->spelling);
  }
  return {};
}

}  // namespace rankd
