// The mpiexec of HPE's PALS.
#include "lib/cli/options/launcher_profile.h"

namespace rankd {
namespace {

constexpr OptionAlias kPalsSpellings[] = {
    {"d", "--depth"},
    {"l", "--label"},
    {"env", "-genv"},
    {"envall", "-genvall"},
    {"envnone", "-genvnone"},
    {"envlist", "-genvlist"},
    // These two are accepted with no effect, as --pmi is.
    {"arch", "--pmi"},
    {"file", "--pmi"},
};

constexpr OptionAlias kPalsVariables[] = {
    {"PALS_NRANKS", "-n"},
    {"PALS_PPN", "-ppn"},
    {"PALS_HOSTLIST", "--host"},
    {"PALS_HOSTFILE", "--hostfile"},
    {"PALS_CPU_BIND", "--cpu-bind"},
    {"PALS_DEPTH", "--depth"},
    {"PALS_MEM_BIND", "--mem-bind"},
    {"PALS_UMASK", "-umask"},
    {"PALS_RLIMITS", "--rlimits"},
    {"PALS_ENVALL", "-genvall"},
    {"!PALS_ENVALL", "-genvnone"},
    {"PALS_ENVLIST", "-genvlist"},
    {"PALS_WDIR", "-gwdir"},
    {"PALS_PATH", "-gpath"},
    {"PALS_ABORT_ON_FAILURE", "--abort-on-failure"},
    {"!PALS_ABORT_ON_FAILURE", "--no-abort-on-failure"},
    {"PALS_LABEL", "--label"},
    {"!PALS_LABEL", "--no-label"},
};

void set_pals_defaults(Invocation& run) {
  run.spec.mutable_ending()->set_kill_on_bad_exit(true);
  run.spec.mutable_ending()->set_exit_policy(v1::EXIT_POLICY_MAX);
  for (const char* entry :
       {"PALS_RANKID=%{rank}", "PALS_LOCAL_RANKID=%{local_rank}", "PALS_LOCAL_SIZE=%{local_size}",
        "PALS_NODEID=%{node}", "PALS_APID=%{job}", "PMI_LOCAL_RANK=%{local_rank}",
        "PMI_LOCAL_SIZE=%{local_size}"}) {
    run.spec.add_rank_environment(entry);
  }
}

void complete_pals_request(std::span<const Segment> segments, const Environment& /*caller*/,
                           Invocation& run) {
  const GivenOption* depth = find_given(segments, OptionKey::kDepth);
  run.spec.add_rank_environment("PALS_DEPTH=" + (depth != nullptr ? depth->values[0] : "1"));
}

}  // namespace

constinit const LauncherProfile kPalsProfile{
    .folder = "pals",
    .banner = "{} version 1.2.12 (PALS)",
    .dialect = "mpich",
    .variable_prefixes = "PALS_",
    .spellings = kPalsSpellings,
    .variables = kPalsVariables,
    // PALS's usual host file has a single line for each host.
    .oversubscribes = true,
    .defaults_to_one_rank = true,
    .set_defaults = set_pals_defaults,
    .complete = complete_pals_request,
};

}  // namespace rankd
