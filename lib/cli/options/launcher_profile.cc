#include "lib/cli/options/launcher_profile.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"

namespace rankd {
namespace {

constexpr std::array kImitatedLaunchers{&kOpenMpiProfile, &kMpichProfile, &kIntelProfile,
                                        &kPalsProfile};

bool owns_variable(const LauncherProfile& profile, std::string_view name) {
  return std::ranges::any_of(split_words(profile.variable_prefixes),
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_host_option(OptionKey key) {
  return key == OptionKey::kHosts || key == OptionKey::kHostFile || key == OptionKey::kMachineFile;
}

// Whether the command line overrules a variable: it has an option that the variable can stand for,
// or both give a list of hosts.
bool is_overruled(const LauncherProfile& profile, std::string_view variable, const Segment& given) {
  const bool has_hosts = std::ranges::any_of(given.options, is_host_option, &GivenOption::key);
  return std::ranges::any_of(profile.variables, [&](const OptionAlias& alias) {
    if (without_negation(alias.name) != variable) return false;
    const OptionSpec& option = *find_option(alias.option);
    return given.has(option) || (has_hosts && is_host_option(option.action.key));
  });
}

bool has_any_hosts(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  return !placement.hosts().empty() || !placement.grant().empty() || !placement.ranks().empty() ||
         std::ranges::any_of(spec.apps(),
                             [](const v1::App& app) { return !app.placement().hosts().empty(); });
}

}  // namespace

std::span<const LauncherProfile* const> imitated_launchers() { return kImitatedLaunchers; }

const LauncherProfile& find_profile(const std::string& path) {
  constexpr int kMostLinks = 40;
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path link = path;
  for (int count = 0; count < kMostLinks && fs::is_symlink(link, error); ++count) {
    const fs::path folder = fs::canonical(fs::absolute(link, error).parent_path(), error);
    const auto* found =
        std::ranges::find(kImitatedLaunchers, folder.filename().native(), &LauncherProfile::folder);
    if (found != kImitatedLaunchers.end() && folder.parent_path().filename() == "drop-in")
      return **found;
    link = folder / fs::read_symlink(link, error);
  }
  return kRankrunProfile;
}

std::string version_text(const LauncherProfile& profile, std::string_view program) {
  if (&profile == &kRankrunProfile)
    return fmt::format("rankrun (rankd) {}\n", version_and_commit());
  return fmt::format("{}\nThis is rankrun (rankd) {}, standing in for that launcher.\n",
                     fmt::format(fmt::runtime(profile.banner), program), version());
}

Environment steering_variables(const LauncherProfile& profile, Environment variables) {
  if (&profile == &kRankrunProfile) return variables;
  variables.erase_if([&](std::string_view name) {
    return !owns_variable(profile, name) &&
           std::ranges::any_of(kImitatedLaunchers, [&](const LauncherProfile* other) {
             return owns_variable(*other, name);
           });
  });
  variables.set("RANKRUN_DIALECT", profile.dialect);
  return variables;
}

Result<> add_options_from_variables(const LauncherProfile& profile, const Environment& caller,
                                    std::vector<Segment>& segments) {
  Segment& first = segments.front();
  std::vector<GivenOption> added;
  for (const OptionAlias& alias : profile.variables) {
    const std::string_view variable = without_negation(alias.name);
    const std::string_view value = trim(caller.get(variable).value_or(""));
    if (value.empty() || is_overruled(profile, variable, first)) continue;
    std::optional<GivenOption> given = RANKD_TRY(
        within(variable, option_for_setting(*find_option(alias.option), alias.name, value)));
    if (given) added.push_back(*std::move(given));
  }
  // Put the variables' options first, because the later of two contradicting options wins.
  first.options.insert(first.options.begin(), added.begin(), added.end());
  return {};
}

void complete_for_profile(const LauncherProfile& profile, std::span<const Segment> segments,
                          const Environment& caller, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  spec.mutable_placement()->set_stands_in(&profile != &kRankrunProfile);
  if (&profile != &kRankrunProfile) {
    spec.mutable_ending()->set_keep_daemons(true);
    if (run.notices == Notices::kAll && !run.verbose && isatty(STDERR_FILENO) == 0)
      run.notices = Notices::kTrouble;
  }
  if (profile.oversubscribes && find_given(segments, OptionKey::kOversubscribe) == nullptr)
    spec.mutable_placement()->set_oversubscribe(true);
  if (profile.defaults_to_one_rank && !has_any_hosts(spec) &&
      find_given(segments, OptionKey::kRanksPerHost) == nullptr) {
    for (v1::App& app : *spec.mutable_apps()) {
      if (app.placement().size() == 0) app.mutable_placement()->set_size(1);
    }
  }
  if (profile.complete != nullptr) profile.complete(segments, caller, run);
}

}  // namespace rankd
