#include "lib/cli/options/starter_options.h"

#include "lib/cli/options/launcher_profile.h"
#include "lib/client/own_daemons.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/formats/shell_words.h"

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

}  // namespace

Result<> apply_open_mpi_agent(const LaunchVariables& variables, Command& command) {
  if (command.empty()) {
    command = RANKD_TRY(words_of(
        variables.find("PRTE_MCA_plm_ssh_agent OMPI_MCA_plm_ssh_agent OMPI_MCA_plm_rsh_agent "
                       "OMPI_MCA_orte_rsh_agent")));
  }
  // An agent may list alternatives, as in "ssh : rsh".
  command.erase(std::ranges::find(command, ":"), command.end());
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
  if (const GivenOption* rsh = find_given(segments, OptionKey::kRsh);
      rsh != nullptr && command.empty())
    return fail("{}: the command is empty", rsh->spelling);
  const bool is_from_option = !command.empty();
  if (profile.adjust_starter != nullptr) {
    RANKD_TRY(profile.adjust_starter(variables, command));
    // Hydra's arguments were not meant for Open MPI's agent.
    if (!command.empty() && !is_from_option) return command;
  }

  if (command.empty()) {
    command = RANKD_TRY(words_of(
        variables.find("I_MPI_HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC")));
  }
  RANKD_TRY(apply_hydra_launcher(
      option_or_variable(segments, OptionKey::kLauncher, variables, profile.starter_kind_variables),
      command));
  for (const char* names : {"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS",
                            "HYDRA_LAUNCH_EXTRA_ARGS"}) {
    Command more = RANKD_TRY(
        words_of(option_or_variable(segments, OptionKey::kLauncherArguments, variables, names)));
    // Slurm puts this in every job's variables. It is added where the starter is srun.
    std::erase(more, "--external-launcher");
    if (more.empty()) continue;
    if (command.empty()) command.emplace_back(kDefaultStarter);
    command.insert(command.end(), more.begin(), more.end());
    break;
  }
  return command;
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
