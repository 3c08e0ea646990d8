// Open MPI's mpirun, releases 4.1 and 5.
#include <csignal>

#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/parameter_files.h"
#include "lib/cli/options/starter_options.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

constexpr OptionAlias kOpenMpiSpellings[] = {{"s", "--preload-binary"}, {"debug", "--debugger"}};
constexpr std::string_view kPlmVariables = "OMPI_MCA_plm PRTE_MCA_plm";

void set_open_mpi_defaults(Invocation& run) {
  run.spec.mutable_ending()->set_kill_on_bad_exit(true);
  run.spec.mutable_ending()->set_failure_codes(v1::FAILURE_CODES_OPENMPI);
  // On a terminal, the C library writes each line as it ends, so a crash loses none.
  run.spec.mutable_streams()->set_terminal(true);
  run.spec.mutable_startup()->set_falls_back_to_home(true);
  run.forwarded_signals = {SIGABRT, SIGALRM,   SIGPROF, SIGPWR, SIGSYS,
                           SIGTRAP, SIGVTALRM, SIGXCPU, SIGXFSZ};
}

Result<> apply_open_mpi_settings(const LaunchVariables& variables,
                                 std::span<const Segment> segments, Invocation& run) {
  const std::optional<Setting> aborts = variables.find(
      "OMPI_MCA_orte_abort_on_non_zero_status PRTE_MCA_prte_abort_on_non_zero_status "
      "PRTE_MCA_state_base_error_non_zero_exit");
  if (!aborts || find_given(segments, OptionKey::kKillOnBadExit) != nullptr) return {};
  if (!RANKD_TRY(within(aborts->source, parse_switch(aborts->value))))
    run.spec.mutable_ending()->set_kill_on_bad_exit(false);
  return {};
}

// mpirun prefers a scheduler's starter to its ssh agent, unless the plm parameter says otherwise.
bool open_mpi_uses_agent(const LaunchVariables& variables) {
  const std::optional<Scheduler> scheduler = find_scheduler(variables.environment);
  if (!scheduler || scheduler == Scheduler::kGridEngine) return true;
  const std::string plm = variables.find(kPlmVariables).value_or(Setting()).value;
  return plm.starts_with('^') != (plm.contains("rsh") || plm.contains("ssh"));
}

Result<> adjust_open_mpi_starter(const LaunchVariables& variables,
                                 std::vector<std::string>& command) {
  if (!open_mpi_uses_agent(variables)) return {};
  RANKD_TRY(apply_open_mpi_agent(variables, command));
  // An empty command would choose the scheduler's starter after all.
  if (command.empty() && variables.find(kPlmVariables)) command = {"ssh", "-x"};
  return {};
}

void complete_open_mpi_request(std::span<const Segment> /*segments*/, const Environment& caller,
                               Invocation& run) {
  // mpirun leaves the ranks in the caller's directory, unless it copies the program too.
  run.preload.prefers_own_directory = !run.preload.programs;
  // Open MPI 4 binds each of more than two ranks to a whole package, and programs count on that for
  // their threads.
  if (run.spec.placement().shares_hosts_from() == 0 && !has_open_mpi_5(caller))
    run.spec.mutable_placement()->set_shares_hosts_from(3);
}

}  // namespace

constinit const LauncherProfile kOpenMpiProfile{
    .folder = "openmpi",
    .banner = "{} (Open MPI) 4.1.4",
    .dialect = "openmpi",
    .variable_prefixes = "OMPI_MCA_ PRTE_MCA_",
    .spellings = kOpenMpiSpellings,
    .obeys_default_slots = true,
    .default_host_file_is_optional = true,
    .copies_output_to_rank_folders = true,
    .set_defaults = set_open_mpi_defaults,
    .read_files = read_parameter_files,
    .apply_settings = apply_open_mpi_settings,
    .adjust_starter = adjust_open_mpi_starter,
    .complete = complete_open_mpi_request,
};

}  // namespace rankd
