#include "lib/cli/options/habits.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/cli/options/parameter_files.h"

namespace rankd {
namespace {

bool names_hosts(OptionKey key) {
  return key == OptionKey::kHosts || key == OptionKey::kHostFile || key == OptionKey::kMachineFile;
}

// Whether an option that was given overrules the variable that stands for `option`. That is one
// that the same variable stands for, or any host list against any other.
bool is_overruled(const OptionSpec& option, std::string_view variable, const Segment& given) {
  return std::ranges::any_of(given.options, [&](const GivenOption& other) {
    return (names_hosts(option.action.key) && names_hosts(other.key())) ||
           std::ranges::any_of(other.spec->traits.dialects, [&](const OptionDialect& dialect) {
             return without_negation(dialect.variable) == variable;
           });
  });
}

bool names_hosts(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  return !placement.hosts().empty() || !placement.grant().empty() || !placement.ranks().empty() ||
         std::ranges::any_of(spec.apps(),
                             [](const v1::App& app) { return !app.placement().hosts().empty(); });
}

}  // namespace

void adopt_habits(Invocation& run) {
  v1::Ending& ending = *run.spec.mutable_ending();
  if (run.stand_in == StandIn::kNone) return;
  run.spec.mutable_placement()->set_stands_in(true);
  if (run.stand_in == StandIn::kOpenMpi) {
    ending.set_kill_on_bad_exit(true);
    ending.set_failure_codes(v1::FAILURE_CODES_OPENMPI);
    // On a terminal, the C library writes each line as it ends, so a crash loses none.
    run.spec.mutable_streams()->set_terminal(true);
  } else if (run.stand_in == StandIn::kPals) {
    ending.set_kill_on_bad_exit(true);
    ending.set_exit_policy(v1::EXIT_POLICY_MAX);
    for (const char* entry :
         {"PALS_RANKID=%{rank}", "PALS_LOCAL_RANKID=%{local_rank}", "PALS_LOCAL_SIZE=%{local_size}",
          "PALS_NODEID=%{node}", "PALS_APID=%{job}", "PMI_LOCAL_RANK=%{local_rank}",
          "PMI_LOCAL_SIZE=%{local_size}"}) {
      run.spec.add_rank_environment(entry);
    }
  } else {
    ending.set_exit_policy(v1::EXIT_POLICY_OR);
    ending.set_failure_codes(run.stand_in == StandIn::kMpich ? v1::FAILURE_CODES_MPICH
                                                             : v1::FAILURE_CODES_INTEL);
    if (run.stand_in == StandIn::kMpich) run.spec.add_rank_environment("PMI_HOSTNAME=%{host}");
  }
}

Result<> add_options_from_variables(StandIn stand_in, const Environment& caller,
                                    std::vector<Segment>& segments) {
  Segment& first = segments.front();
  std::vector<GivenOption> added;
  for (const OptionSpec& option : option_table()) {
    for (const OptionDialect& dialect : option.traits.dialects) {
      if (dialect.launcher != stand_in || dialect.variable.empty()) continue;
      const std::string_view variable = without_negation(dialect.variable);
      const std::string_view value = trim(caller.get(variable).value_or(""));
      if (value.empty() || is_overruled(option, variable, first)) continue;
      if (auto given =
              RANKD_TRY(within(variable, option_for_setting(option, dialect.variable, value)))) {
        added.push_back(*std::move(given));
      }
    }
  }
  // Of two options that contradict each other, the later one counts.
  first.options.insert(first.options.begin(), added.begin(), added.end());
  return {};
}

void complete_habits(std::span<const Segment> segments, const Environment& caller,
                     Invocation& run) {
  v1::JobSpec& spec = run.spec;
  // Open MPI leaves the ranks in the caller's directory, unless it carries the program too.
  run.preload.prefers_own_directory = run.stand_in == StandIn::kOpenMpi && !run.preload.programs;
  // Open MPI 4 binds each of more than two ranks to a whole package, and programs count on that for
  // their threads.
  if (run.stand_in == StandIn::kOpenMpi && spec.placement().shares_hosts_from() == 0 &&
      !has_open_mpi_5(caller)) {
    spec.mutable_placement()->set_shares_hosts_from(3);
  }
  if (run.stand_in == StandIn::kMpich || run.stand_in == StandIn::kIntel) {
    // Hydra has Fortran programs write at once, unless the user has said otherwise.
    constexpr std::string_view kUnbuffered = "GFORTRAN_UNBUFFERED_PRECONNECTED=";
    const auto sets_it = [&](std::string_view entry) { return entry.starts_with(kUnbuffered); };
    if (std::ranges::none_of(spec.environment(), sets_it))
      spec.add_environment(std::string(kUnbuffered) + "y");
  }
  if (run.stand_in == StandIn::kPals) {
    const GivenOption* depth = find_given(segments, OptionKey::kDepth);
    spec.add_rank_environment("PALS_DEPTH=" + (depth != nullptr ? depth->values[0] : "1"));
  }
  // Only Open MPI takes slots for a limit. PALS's usual host file has a single line for each host.
  const bool counts_slots = run.stand_in == StandIn::kNone || run.stand_in == StandIn::kOpenMpi;
  if (!counts_slots && find_given(segments, OptionKey::kOversubscribe) == nullptr)
    spec.mutable_placement()->set_oversubscribe(true);
  // Without a size or hosts, these two start one rank, and the others one on each core.
  const bool starts_one = run.stand_in == StandIn::kMpich || run.stand_in == StandIn::kPals;
  if (!starts_one || names_hosts(spec) || find_given(segments, OptionKey::kRanksPerHost) != nullptr)
    return;
  for (v1::App& app : *spec.mutable_apps()) {
    if (app.placement().size() == 0) app.mutable_placement()->set_size(1);
  }
}

}  // namespace rankd
