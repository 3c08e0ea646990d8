// A profile is everything that rankrun does differently when it imitates another launcher. Each has
// one file in profiles/, and one folder of links in `drop-in`. docs/reference/compatibility.md
// compares them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cli/options/invocation.h"
#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option_table.h"

namespace rankd {

// A launcher's own name for one of rankrun's options.
struct OptionAlias {
  std::string_view name;
  // Any spelling of that option in the option table.
  std::string_view option;
};

// One launcher's differences from the defaults. Profiles are constants.
struct LauncherProfile {
  // The name of the launcher's folder in `drop-in`. Empty for rankrun's own profile.
  std::string_view folder;
  // The first lines of --version, in which "{}" is the program's name. No launcher's name may
  // appear in another's banner, because Horovod believes the first name that it finds.
  std::string_view banner;
  // The value of --dialect, which chooses among the launchers' rules of placement.
  std::string_view dialect;

  // The prefixes of the launcher's own variables, separated by spaces. Variables with another
  // profile's prefix have no effect on the launch.
  std::string_view variable_prefixes;
  // The launcher's own option names, without dashes. They take priority over the option table's.
  std::span<const OptionAlias> spellings;
  // Variables that stand for options, in the order in which they apply. For an option without a
  // value, NAME gives the option when the variable is on, and !NAME when it is off.
  std::span<const OptionAlias> variables;
  // The variables that stand for -launcher, with spaces between them.
  std::string_view starter_kind_variables;

  // If set, two sizes for one program are an error. Otherwise the last one counts.
  bool refuses_two_sizes = false;
  // A job may have more ranks than slots without --oversubscribe.
  bool oversubscribes = false;
  // If set, a program without a size or hosts has one rank. Otherwise it has one for each slot.
  bool defaults_to_one_rank = false;
  // Open MPI's parameter for the slots of a bare name in a host file is obeyed.
  bool obeys_default_slots = false;
  // The default host file is ignored inside an allocation, or if its name is "none".
  bool default_host_file_is_optional = false;
  // If set, --output-filename DIR copies the output to DIR/1/rank.N/. Otherwise that option means
  // the same as --output-dir.
  bool copies_output_to_rank_folders = false;
  // If set, %t in an output pattern is the date. Otherwise it is the seconds since the start.
  bool pattern_time_is_date = false;

  // The parser calls these steps in this order. Each may be null.

  // Sets defaults, which options may then change.
  void (*set_defaults)(Invocation& run) = nullptr;
  // Reads the launcher's configuration files. It may add options to `segments`.
  Result<LaunchVariables> (*read_files)(const Environment& caller,
                                        std::vector<Segment>& segments) = nullptr;
  // Applies the settings that correspond to no option.
  Result<> (*apply_settings)(const LaunchVariables& variables, std::span<const Segment> segments,
                             Invocation& run) = nullptr;
  // Changes the command that starts daemons on other hosts. `command` holds --rsh, if it was given.
  Result<> (*adjust_starter)(const LaunchVariables& variables,
                             std::vector<std::string>& command) = nullptr;
  // Makes the changes that depend on the finished request.
  void (*complete)(std::span<const Segment> segments, const Environment& caller,
                   Invocation& run) = nullptr;
};

// rankrun under its own name.
extern const LauncherProfile kRankrunProfile;
extern const LauncherProfile kOpenMpiProfile;
extern const LauncherProfile kMpichProfile;
extern const LauncherProfile kIntelProfile;
extern const LauncherProfile kPalsProfile;

// The profiles of the launchers that rankrun imitates.
std::span<const LauncherProfile* const> imitated_launchers();

// Chooses the profile from the path under which rankrun was executed. It follows symbolic links one
// by one, looking for a link in a folder such as drop-in/openmpi. Without such a link, the profile
// is rankrun's own.
const LauncherProfile& find_profile(const std::string& path);

// The answer to --version, with the words by which tools recognize the imitated launcher.
std::string version_text(const LauncherProfile& profile, std::string_view program);

// Removes the other launchers' variables, and sets the profile's dialect. rankrun's own profile
// keeps every variable.
Environment steering_variables(const LauncherProfile& profile, Environment variables);

// Adds an option for each of profile.variables that is set, unless the command line overrules it.
Result<> add_options_from_variables(const LauncherProfile& profile, const Environment& caller,
                                    std::vector<Segment>& segments);

// Applies what all imitated launchers have in common, the profile's default sizes and its last step
// to a request that is otherwise finished.
void complete_for_profile(const LauncherProfile& profile, std::span<const Segment> segments,
                          const Environment& caller, Invocation& run);

}  // namespace rankd
