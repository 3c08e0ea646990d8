// Intel MPI's mpirun, which is a descendant of Hydra.
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/profiles/hydra.h"

namespace rankd {
namespace {

constexpr OptionAlias kIntelSpellings[] = {{"tune", "-tuning-file"}};
constexpr OptionAlias kIntelVariables[] = {{"I_MPI_HYDRA_HOSTS_GROUP", "--host"},
                                           {"I_MPI_HYDRA_RMK", "-rmk"}};

void set_intel_defaults(Invocation& run) {
  set_hydra_defaults(run);
  run.spec.mutable_ending()->set_failure_codes(v1::FAILURE_CODES_INTEL);
  run.spec.mutable_startup()->set_falls_back_to_home(true);
}

}  // namespace

constinit const LauncherProfile kIntelProfile{
    .folder = "intel",
    .banner = "Intel(R) MPI Library for Linux* OS, Version 2021.17 Build 20251009",
    .dialect = "intel",
    .variable_prefixes = "I_MPI_ HYDRA_",
    .spellings = kIntelSpellings,
    .variables = kIntelVariables,
    .starter_kind_variables = kHydraStarterKindVariables,
    .oversubscribes = true,
    .pattern_time_is_date = true,
    .set_defaults = set_intel_defaults,
    .complete = complete_hydra_request,
};

}  // namespace rankd
