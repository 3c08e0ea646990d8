#include "client/rankrun/habits.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/formats/words.h"

namespace rankd {
namespace {

struct OptionVariable {
  StandIn stand_in;
  std::string_view variable;
  std::string_view option;
  // For a variable that is on or off: what off means, if that is not the default.
  std::string_view opposite;
};

constexpr auto kOptionVariables = std::to_array<OptionVariable>({
    {StandIn::kMpich, "HYDRA_MAPPING", "map-by"},
    {StandIn::kMpich, "HYDRA_MEMBIND", "mem-bind"},
    {StandIn::kIntel, "I_MPI_HYDRA_HOSTS_GROUP", "host"},
    {StandIn::kPals, "PALS_NRANKS", "n"},
    {StandIn::kPals, "PALS_PPN", "ppn"},
    {StandIn::kPals, "PALS_DEPTH", "depth"},
    {StandIn::kPals, "PALS_CPU_BIND", "cpu-bind"},
    {StandIn::kPals, "PALS_MEM_BIND", "mem-bind"},
    {StandIn::kPals, "PALS_HOSTLIST", "host"},
    {StandIn::kPals, "PALS_HOSTFILE", "hostfile"},
    {StandIn::kPals, "PALS_WDIR", "gwdir"},
    {StandIn::kPals, "PALS_PATH", "gpath"},
    {StandIn::kPals, "PALS_UMASK", "umask"},
    {StandIn::kPals, "PALS_RLIMITS", "rlimits"},
    {StandIn::kPals, "PALS_ENVLIST", "genvlist"},
    {StandIn::kPals, "PALS_ENVALL", "genvall", "genvnone"},
    {StandIn::kPals, "PALS_LABEL", "label", "no-label"},
    {StandIn::kPals, "PALS_ABORT_ON_FAILURE", "kill-on-bad-exit", "no-abort-on-failure"},
});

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
  const bool has_hosts = first.has("host") || first.has("hostfile") || first.has("machinefile");
  for (const OptionVariable& row : kOptionVariables) {
    const std::string_view value = trim(caller.get(row.variable).value_or(""));
    if (row.stand_in != stand_in || value.empty() || first.has(row.option)) continue;
    if (has_hosts && row.option.starts_with("host")) continue;
    GivenOption option{row.option, std::string(row.variable), {std::string(value)}};
    if (!row.opposite.empty()) {
      option.values.clear();
      if (!RANKD_TRY(within(row.variable, parse_switch(value)))) option.name = row.opposite;
    }
    // Of two options that contradict each other, the later one counts.
    first.options.insert(first.options.begin(), std::move(option));
  }
  return {};
}

void complete_habits(std::span<const Segment> segments, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  if (run.stand_in == StandIn::kMpich || run.stand_in == StandIn::kIntel) {
    // Hydra has Fortran programs write at once, unless the user has said otherwise.
    constexpr std::string_view kUnbuffered = "GFORTRAN_UNBUFFERED_PRECONNECTED=";
    const auto sets_it = [&](std::string_view entry) { return entry.starts_with(kUnbuffered); };
    if (std::ranges::none_of(spec.environment(), sets_it))
      spec.add_environment(std::string(kUnbuffered) + "y");
  }
  if (run.stand_in == StandIn::kPals) {
    const GivenOption* depth = find_given(segments, "depth");
    spec.add_rank_environment("PALS_DEPTH=" + (depth != nullptr ? depth->values[0] : "1"));
  }
  // Only Open MPI takes slots for a limit. PALS's usual host file has a single line for each host.
  const bool counts_slots = run.stand_in == StandIn::kNone || run.stand_in == StandIn::kOpenMpi;
  if (!counts_slots && find_given(segments, "nooversubscribe") == nullptr)
    spec.mutable_placement()->set_oversubscribe(true);
  // Without a size or hosts, these two start one rank, and the others one on each core.
  const bool starts_one = run.stand_in == StandIn::kMpich || run.stand_in == StandIn::kPals;
  if (!starts_one || names_hosts(spec) || find_given(segments, "ppn") != nullptr) return;
  for (v1::App& app : *spec.mutable_apps()) {
    if (app.placement().size() == 0) app.mutable_placement()->set_size(1);
  }
}

}  // namespace rankd
