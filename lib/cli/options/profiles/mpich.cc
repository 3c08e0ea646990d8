// MPICH's mpiexec, which is Hydra.
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/profiles/hydra.h"

namespace rankd {
namespace {

constexpr OptionAlias kMpichVariables[] = {{"HYDRA_MAPPING", "--map-by"},
                                           {"HYDRA_MEMBIND", "--mem-bind"}};

void set_mpich_defaults(Invocation& run) {
  run.spec.mutable_ending()->set_exit_policy(v1::EXIT_POLICY_OR);
  run.spec.mutable_ending()->set_failure_codes(v1::FAILURE_CODES_MPICH);
  run.spec.add_rank_environment("PMI_HOSTNAME=%{host}");
}

}  // namespace

constinit const LauncherProfile kMpichProfile{
    .folder = "mpich",
    .banner =
        "HYDRA build details:\n"
        "    Version:                                 4.0.2\n"
        "    Launcher of:                             MPICH",
    .dialect = "mpich",
    .variable_prefixes = "HYDRA_",
    .variables = kMpichVariables,
    .starter_kind_variables = kHydraStarterKindVariables,
    .oversubscribes = true,
    .defaults_to_one_rank = true,
    .set_defaults = set_mpich_defaults,
    .complete = complete_hydra_request,
};

}  // namespace rankd
