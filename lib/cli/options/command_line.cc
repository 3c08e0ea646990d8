#include "lib/cli/options/command_line.h"

#include <algorithm>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/sets/id_set.h"
#include "lib/cli/options/environment_options.h"
#include "lib/cli/options/foreign_variables.h"
#include "lib/cli/options/grant.h"
#include "lib/cli/options/option_rows.h"
#include "lib/cli/options/option_table.h"
#include "lib/cli/options/parameter_files.h"
#include "lib/cli/options/placement_options.h"
#include "lib/cli/options/presets.h"
#include "lib/cli/options/program_list.h"
#include "lib/cli/options/size_patterns.h"
#include "lib/cli/options/starter_options.h"
#include "lib/cli/options/sweep_options.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// Runs options' handlers, and holds what they gather beside the Invocation.
struct OptionEffects {
  Result<> apply(const GivenOption& option, size_t program) {
    const OptionAction::Handler handler = option.spec->action.handler;
    if (handler == nullptr) return {};
    OptionUse use{option, run, caller, job, programs.at(program)};
    return within(option.spelling, handler(use));
  }

  Invocation& run;
  const Environment& caller;
  std::vector<ProgramScope> programs;
  ProgramScope job;
};

Result<> read_command_line(std::span<const std::string> args, const LauncherProfile& profile,
                           std::vector<Segment>& segments) {
  std::vector<Word> words;
  for (const std::string& arg : args.subspan(args.empty() ? 0 : 1)) words.push_back({arg});
  return read_segments(words, profile, segments);
}

// Reads the appfile or multi-prog file, if there is one, and leaves a segment for each of
// spec.apps.
Result<> find_programs(std::vector<Segment>& segments, const LauncherProfile& profile,
                       v1::JobSpec& spec) {
  const GivenOption* app = find_given(segments, OptionKey::kAppFile);
  const GivenOption* multi_prog = find_given(segments, OptionKey::kMultiProg);
  if (const GivenOption* list = app != nullptr ? app : multi_prog) {
    const auto lists = std::ranges::count_if(segments[0].options, [](const GivenOption& option) {
      return option.key() == OptionKey::kAppFile || option.key() == OptionKey::kMultiProg;
    });
    if (lists != 1 || segments.size() > 1 || !segments[0].argv.empty()) {
      return fail("{} {} names all the programs; give no others beside it", list->spelling,
                  list->values[0]);
    }
    const TextFile file = RANKD_TRY(TextFile::read(list->values[0]));
    if (app != nullptr) {
      segments = RANKD_TRY(read_app_file(file, segments[0], profile));
    } else {
      for (v1::RankOverride& line : RANKD_TRY(read_multi_prog(file)))
        *spec.add_overrides() = std::move(line);
    }
  }
  for (const Segment& segment : segments) {
    if (segment.argv.empty() && multi_prog == nullptr) {
      if (segments.size() > 1) return fail("a program is missing beside a \":\"");
      return fail("no program was given; --help shows how to give one");
    }
    spec.add_apps()->mutable_argv()->Add(segment.argv.begin(), segment.argv.end());
  }
  return {};
}

// Refuses a program that has two different sizes, or two different counts of ranks for each host.
Result<> check_one_size(std::span<const Segment> segments) {
  for (const Segment& segment : segments) {
    std::map<OptionKey, const GivenOption*> firsts;
    for (const GivenOption& option : segment.options) {
      if (option.key() != OptionKey::kSize && option.key() != OptionKey::kRanksPerHost) continue;
      const GivenOption& first = *firsts.try_emplace(option.key(), &option).first->second;
      if (first.values == option.values) continue;
      return fail("{} and {} give one program two {}", first.spelling, option.spelling,
                  option.key() == OptionKey::kSize
                      ? "sizes; for the cores of each rank, use --cpus-per-rank"
                      : "counts of ranks for each host");
    }
  }
  return {};
}

Result<> check_time_limits(const v1::Ending& ending) {
  if (!ending.progress_file().empty() && ending.idle_timeout_ms() == 0)
    return fail("--progress-file needs --timeout-idle, which says how long the file may rest");
  if (ending.timeout_ms() != 0 && ending.warn_before_ms() >= ending.timeout_ms())
    return fail(
        "--warn-signal would come before the job's start; give it less time than --timeout");
  return {};
}

// Without -n or a line for "*", a multi-prog job has the ranks that its lines name.
void size_multi_prog(v1::JobSpec& spec) {
  if (!spec.apps(0).argv().empty() || spec.apps(0).placement().size() != 0) return;
  uint32_t size = 0;
  for (const v1::RankOverride& line : spec.overrides()) {
    if (line.argv().empty()) continue;
    if (line.ranks() == "all") return;
    size = std::max(size, std::min(RankSet::parse(line.ranks())->back().value, UINT32_MAX - 1) + 1);
  }
  spec.mutable_apps(0)->mutable_placement()->set_size(size);
}

// Applies other launchers' variables. A variable is ignored if its option was given.
Result<> apply_variables(const LaunchVariables& variables, std::span<const Segment> segments,
                         OptionEffects& effects) {
  RANKD_TRY(check_foreign_variables(variables));
  for (const OptionSpec& option : option_table()) {
    if (option.action.handler == nullptr) continue;
    const std::optional<Setting> setting = variables.find(option.traits.variables);
    // Hydra takes -1 for no time limit.
    if (!setting || setting->value == "-1") continue;
    if (std::ranges::any_of(segments, [&](const Segment& each) { return each.has(option); }))
      continue;
    std::optional<GivenOption> given =
        RANKD_TRY(within(setting->source, option_for_setting(option, "", setting->value)));
    if (!given) continue;
    given->spelling = setting->source;
    RANKD_TRY(effects.apply(*given, 0));
  }
  Invocation& run = effects.run;
  if (run.profile->apply_settings != nullptr)
    RANKD_TRY(run.profile->apply_settings(variables, segments, run));

  // Such as "5", "+5" or "5,pid".
  std::string_view debug = split(variables.environment.get("I_MPI_DEBUG").value_or(""), ',')[0];
  if (debug.starts_with('+') || debug.starts_with('-')) debug.remove_prefix(1);
  run.report_bindings |= parse_number<int>(debug).value_or(0) >= 4;
  return {};
}

Result<> apply_options(std::span<const Segment> segments, OptionEffects& effects) {
  for (size_t program = 0; program < segments.size(); ++program) {
    for (const GivenOption& option : segments[program].options)
      RANKD_TRY(effects.apply(option, program));
  }
  Invocation& run = effects.run;
  if (const GivenOption* prefix = find_given(segments, OptionKey::kPrefix))
    add_open_mpi_prefix(prefix->values[0], effects.job);
  if (!run.files.empty() &&
      (run.spec.detached() || !run.spec.streams().output_directory().empty())) {
    return fail(
        "rankrun writes those output files itself, so they go with neither --detach nor "
        "--output-dir");
  }
  if (!run.files.empty() && !run.spec.streams().shown_ranks().empty()) {
    return fail("--output-from would leave the other ranks' files empty; use --output-dir");
  }
  if (!run.topology_file.empty() && run.action != Invocation::Action::kDryRun) {
    return fail("--topology describes a machine to plan for; add --dry-run");
  }
  if (run.spec.detached() && !run.spec.streams().stdin_ranks().empty()) {
    return fail("a detached job has no standard input; leave out --stdin");
  }
  if (const v1::Streams& streams = run.spec.streams();
      streams.has_pty() &&
      (run.spec.detached() || find_given(segments, OptionKey::kStdin) != nullptr ||
       run.reports.document || !streams.output_directory().empty() || !run.files.empty())) {
    return fail(
        "with --pty, rank 0's streams are your terminal; it goes with no option that "
        "sends them elsewhere");
  }
  run.spec.mutable_streams()->set_last_words(!run.spec.detached());
  if (!run.spec.detached() && find_given(segments, OptionKey::kStdin) == nullptr) {
    run.spec.mutable_streams()->set_stdin_ranks("0");
  }
  return {};
}

}  // namespace

Result<Invocation> parse_command_line(std::span<const std::string> args,
                                      const Environment& environment,
                                      const LauncherProfile& profile) {
  using enum Invocation::Action;
  std::vector<Segment> segments;
  RANKD_TRY(read_command_line(args, profile, segments));
  if (const GivenOption* help = find_given(segments, OptionKey::kHelp)) {
    return Invocation{kHelp, &profile, help->values.empty() ? "" : help->values[0]};
  }
  if (find_given(segments, OptionKey::kVersion) != nullptr) return Invocation{kVersion, &profile};

  Invocation run{.profile = &profile};
  if (profile.set_defaults != nullptr) profile.set_defaults(run);
  RANKD_TRY(find_programs(segments, profile, run.spec));
  RANKD_TRY(add_options_from_variables(profile, environment, segments));
  RANKD_TRY(expand_tune_files(environment, segments));
  LaunchVariables variables;
  if (profile.read_files != nullptr)
    variables = RANKD_TRY(profile.read_files(environment, segments));
  if (profile.refuses_two_sizes) RANKD_TRY(check_one_size(segments));
  run.sweep.sizes = take_size_patterns(segments);
  OptionEffects effects{run, environment, std::vector<ProgramScope>(segments.size())};
  RANKD_TRY(apply_options(segments, effects));
  Environment inherited = environment;
  SchedulerAllocation allocation = RANKD_TRY(read_grant(effects.job.settings, inherited, run));
  variables.environment =
      steering_variables(profile, RANKD_TRY(apply_scopes(effects.job, effects.programs, inherited,
                                                         run.spec, run.chosen_variables)));
  RANKD_TRY(apply_variables(variables, segments, effects));
  run.rsh = RANKD_TRY(choose_starter(segments, variables, profile));
  RANKD_TRY(choose_host_access(segments, variables, run));

  std::vector<std::vector<GivenOption>> per_app;
  per_app.reserve(segments.size());
  for (const Segment& segment : segments) per_app.push_back(segment.options);
  run.logins = RANKD_TRY(
      apply_placement_options(per_app, variables, std::move(allocation), profile, run.spec));
  RANKD_TRY(check_hydra_choices(segments, environment, run.spec));
  RANKD_TRY(check_time_limits(run.spec.ending()));
  keep_own_layouts(run.sweep.sizes, run.spec);
  size_multi_prog(run.spec);
  complete_for_preset(variables.environment, run);
  complete_for_profile(profile, segments, environment, run);
  RANKD_TRY(complete_sweep_options(segments, run));
  return run;
}

ReportRequest requested_reports(std::span<const std::string> args, const LauncherProfile& profile) {
  std::vector<Segment> segments;
  std::ignore = read_command_line(args, profile, segments);
  Invocation run{.profile = &profile};
  const Environment no_variables;
  OptionEffects effects{run, no_variables, {ProgramScope()}};
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      if (option.spec->topic == OptionTopic::kReports) std::ignore = effects.apply(option, 0);
    }
  }
  return run.reports;
}

}  // namespace rankd
