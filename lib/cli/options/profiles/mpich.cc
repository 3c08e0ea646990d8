// MPICH's mpiexec, which is Hydra.
#include <unistd.h>

#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/profiles/hydra.h"
#include "lib/cli/options/program_list.h"

namespace rankd {
namespace {

constexpr OptionAlias kMpichVariables[] = {
    {"HYDRA_MAPPING", "--map-by"}, {"HYDRA_MEMBIND", "--mem-bind"}, {"HYDRA_RMK", "-rmk"}};

void set_mpich_defaults(Invocation& run) {
  set_hydra_defaults(run);
  run.spec.mutable_ending()->set_failure_codes(v1::FAILURE_CODES_MPICH);
  run.spec.add_rank_environment("PMI_HOSTNAME=%{host}");
}

// Puts the options of Hydra's configuration file, and the one that HYDRA_ENV stands for, before
// those of the command line.
Result<LaunchVariables> read_hydra_configuration(const Environment& caller,
                                                 std::vector<Segment>& segments) {
  std::vector<GivenOption> defaults;
  if (caller.get("HYDRA_ENV").value_or("all") != "all")
    defaults.push_back({find_option("-genvnone"), "HYDRA_ENV"});
  const std::string named(caller.get("HYDRA_CONFIG_FILE").value_or(""));
  const std::string path =
      named.empty() ? fmt::format("{}/.mpiexec.hydra.conf", caller.get("HOME").value_or(""))
                    : named;
  if (!named.empty() || access(path.c_str(), R_OK) == 0) {
    const TextFile file = RANKD_TRY(TextFile::read(path));
    for (GivenOption& option : RANKD_TRY(read_option_file(file, kMpichProfile))) {
      if (!is_placement_key(option.key()) || find_given(segments, option.key()) == nullptr)
        defaults.push_back(std::move(option));
    }
  }
  std::vector<GivenOption>& given = segments.front().options;
  given.insert(given.begin(), defaults.begin(), defaults.end());
  return LaunchVariables();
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
    .read_files = read_hydra_configuration,
    .complete = complete_hydra_request,
};

}  // namespace rankd
