#include "client/rankrun/command_line.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "client/rankrun/ending_options.h"
#include "client/rankrun/environment_options.h"
#include "client/rankrun/habits.h"
#include "client/rankrun/option_table.h"
#include "client/rankrun/parameter_files.h"
#include "client/rankrun/placement_options.h"
#include "client/rankrun/program_list.h"
#include "client/rankrun/starter_options.h"
#include "client/rankrun/stream_options.h"
#include "lib/base/text.h"
#include "lib/formats/words.h"
#include "lib/sets/id_set.h"
#include "lib/sets/size_limits.h"

namespace rankd {
namespace {

// A number that is not negative, times `unit`, rounded up.
std::optional<uint64_t> parse_scaled(std::string_view text, double unit) {
  constexpr double kLargest = 0x1p62;
  double number = 0;
  const char* end = text.end();
  const auto [stop, error] = std::from_chars(text.begin(), end, number, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !(number >= 0 && number * unit < kLargest)) return {};
  // Never 0 for a small number, because 0 means no limit.
  return std::max<uint64_t>(std::llround(number * unit), number > 0 ? 1 : 0);
}

Result<uint64_t> parse_size(std::string_view text) {
  const std::string lower = to_lower(text);
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string_view unit = trim(std::string_view(lower).substr(digits));
  const size_t power = unit.empty() ? std::string::npos : std::string_view("bkmgt").find(unit[0]);
  if (power != std::string::npos &&
      (unit.size() == 1 || (power > 0 && (unit.substr(1) == "b" || unit.substr(1) == "ib")))) {
    const double bytes = std::pow(1024.0, static_cast<double>(power));
    if (const auto size = parse_scaled(lower.substr(0, digits), bytes)) return *size;
  }
  // Slurm reads a bare number as MiB and systemd as bytes, so neither is assumed.
  if (lower == "0") return 0;
  return fail("\"{}\" is not a size with a unit, such as 512M or 4G", text);
}

Result<uint32_t> parse_umask(std::string_view text) {
  const std::optional<uint32_t> mask = parse_number<uint32_t>(text, 8);
  if (!mask || *mask > 0777) return fail("\"{}\" is not an octal mask such as 022", text);
  return *mask;
}

Result<uint32_t> parse_universe_size(std::string_view text) {
  const std::string word = to_lower(text);
  return word == "system" || word == "infinite" ? 0 : parse_count(text, 1, kMaxRanks);
}

void choose_limits(std::string_view list, Invocation& run) {
  run.limits.emplace();
  for (const std::string_view name : split(list, ',')) run.limits->push_back(to_lower(trim(name)));
  if (run.limits->front() == "all") run.limits.reset();
}

Result<std::string> parse_path(std::string_view text) {
  if (text.empty()) return fail("the path is empty");
  return std::string(text);
}

Result<> apply_display(std::string_view list, Invocation& run) {
  for (const std::string_view item : split(list, ',')) {
    // A qualifier such as ":parseable" only changes how Open MPI writes it.
    const std::string word = to_lower(item.substr(0, item.find_first_of(":=")));
    if (word == "map" || word == "map-devel") {
      run.display_map = true;
    } else if (word == "bind" || word == "bindings") {
      run.report_bindings = true;
    } else if (word != "alloc" && word != "allocation" && word != "topo" && word != "cpus") {
      return fail("\"{}\" is not map or bindings", item);
    }
  }
  return {};
}

Result<> add_rank_env(std::string_view text, v1::JobSpec& spec) {
  const size_t colon = text.find(':');
  const std::string_view entry = text.substr(colon + 1);
  if (colon == std::string_view::npos || !entry.contains('=') || entry.starts_with('=')) {
    return fail("\"{}\" is not RANKS:NAME=VALUE, such as 0-3:DEBUG=1", text);
  }
  v1::RankOverride change = RANKD_TRY(override_for(text.substr(0, colon)));
  change.add_environment(std::string(entry));
  *spec.add_overrides() = std::move(change);
  return {};
}

void add_overrides(std::vector<v1::RankOverride> changes, v1::JobSpec& spec) {
  for (v1::RankOverride& change : changes) *spec.add_overrides() = std::move(change);
}

Result<> apply_report_option(const GivenOption& option, ReportRequest& reports) {
  if (option.name == "report") reports.file = RANKD_TRY(parse_path(option.values[0]));
  if (option.name != "json" && option.name != "xml") return {};
  const auto format = option.name == "json" ? DocumentFormat::kJson : DocumentFormat::kXml;
  if (reports.document.value_or(format) != format) {
    return fail("stdout is JSON or XML, not both; --report FILE can hold the other");
  }
  reports.document = format;
  return {};
}

void apply_flag(std::string_view name, Invocation& run) {
  if (name == "dry-run") run.action = Invocation::Action::kDryRun;
  if (name == "report-bindings") run.report_bindings = true;
  if (name == "display-map") run.display_map = true;
  if (name == "expand") run.spec.set_expand(true);
  if (name == "print-all-exitcodes") run.exit_report = ExitReport::kAll;
  if (name == "detach") run.spec.set_detached(true);
  if (name == "standalone") run.standalone = true;
}

Result<> apply_value(std::string_view name, std::string_view value, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  if (name == "topology") run.topology_file = RANKD_TRY(parse_path(value));
  if (name == "display") return apply_display(value, run);
  if (name == "wrap") add_overrides({RANKD_TRY(parse_wrap(value))}, spec);
  if (name == "gtool") add_overrides(RANKD_TRY(parse_gtool(value)), spec);
  if (name == "rank-env") return add_rank_env(value, spec);
  if (name == "exec-agent")
    add_overrides({RANKD_TRY(parse_wrap(fmt::format("all:{}", value)))}, spec);
  if (name == "gtoolfile")
    add_overrides(RANKD_TRY(read_gtool_file(RANKD_TRY(TextFile::read(std::string(value))))), spec);
  if (name == "exit-report") {
    const std::optional<ExitReport> level = parse_exit_report(value);
    if (!level) return fail("\"{}\" is not auto, none, histogram or all", value);
    run.exit_report = *level;
  }
  if (name == "mem-limit") spec.set_memory_limit_bytes(RANKD_TRY(parse_size(value)));
  if (name == "umask") spec.set_umask(RANKD_TRY(parse_umask(value)));
  if (name == "usize") spec.set_universe_size(RANKD_TRY(parse_universe_size(value)));
  if (name == "rlimits") choose_limits(value, run);
  if (name == "report-pid") run.pid_file = RANKD_TRY(parse_path(value));
  return {};
}

Result<> apply_given(const GivenOption& option, Invocation& run) {
  RANKD_TRY(apply_report_option(option, run.reports));
  RANKD_TRY(apply_stream_option(option, run));
  RANKD_TRY(apply_ending_option(option, *run.spec.mutable_ending()));
  if (!option.values.empty()) return apply_value(option.name, option.values[0], run);
  apply_flag(option.name, run);
  return {};
}

Result<> read_command_line(std::span<const std::string> args, StandIn stand_in,
                           std::vector<Segment>& segments) {
  std::vector<Word> words;
  for (const std::string& arg : args.subspan(args.empty() ? 0 : 1)) words.push_back({arg});
  return read_segments(words, stand_in, segments);
}

// Reads the appfile or multi-prog file, if there is one, and leaves a segment for each of
// spec.apps.
Result<> find_programs(std::vector<Segment>& segments, StandIn stand_in, v1::JobSpec& spec) {
  const GivenOption* app = find_given(segments, "app");
  const GivenOption* multi_prog = find_given(segments, "multi-prog");
  if (const GivenOption* list = app != nullptr ? app : multi_prog) {
    const auto lists = std::ranges::count_if(segments[0].options, [](const GivenOption& option) {
      return option.name == "app" || option.name == "multi-prog";
    });
    if (lists != 1 || segments.size() > 1 || !segments[0].argv.empty()) {
      return fail("{} {} names all the programs; give no others beside it", list->spelling,
                  list->values[0]);
    }
    const TextFile file = RANKD_TRY(TextFile::read(list->values[0]));
    if (app != nullptr) {
      segments = RANKD_TRY(read_app_file(file, segments[0], stand_in));
    } else {
      add_overrides(RANKD_TRY(read_multi_prog(file)), spec);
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

// Other launchers' variables, each of which gives way to its option.
Result<> apply_variables(const LaunchVariables& variables, std::span<const Segment> segments,
                         Invocation& run) {
  const auto fall_back = [&](std::string_view option, std::string_view names) -> Result<> {
    const std::optional<Setting> setting = variables.find(names);
    // Hydra takes -1 for no time limit.
    if (!setting || setting->value == "-1" || find_given(segments, option) != nullptr) return {};
    return within(setting->source, apply_given({option, setting->source, {setting->value}}, run));
  };
  RANKD_TRY(fall_back("timeout", "I_MPI_JOB_TIMEOUT MPIEXEC_TIMEOUT"));
  RANKD_TRY(fall_back("gtool", "I_MPI_GTOOL"));
  RANKD_TRY(fall_back("usize", "MPIEXEC_UNIVERSE_SIZE"));
  const std::optional<Setting> aborts = variables.find(
      "OMPI_MCA_orte_abort_on_non_zero_status PRTE_MCA_prte_abort_on_non_zero_status");
  if (aborts && run.stand_in == StandIn::kOpenMpi && !find_given(segments, "kill-on-bad-exit") &&
      !RANKD_TRY(within(aborts->source, parse_switch(aborts->value)))) {
    run.spec.mutable_ending()->set_kill_on_bad_exit(false);
  }

  // Such as "5", "+5" or "5,pid".
  std::string_view debug = split(variables.environment.get("I_MPI_DEBUG").value_or(""), ',')[0];
  if (debug.starts_with('+') || debug.starts_with('-')) debug.remove_prefix(1);
  run.report_bindings |= parse_number<int>(debug).value_or(0) >= 4;
  return {};
}

Result<> apply_options(std::span<const Segment> segments, Invocation& run) {
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options)
      RANKD_TRY(within(option.spelling, apply_given(option, run)));
  }
  if (!run.files.empty() &&
      (run.spec.detached() || !run.spec.streams().output_directory().empty())) {
    return fail(
        "rankrun writes those output files itself, so they go with neither --detach nor "
        "--output-dir");
  }
  if (!run.topology_file.empty() && run.action != Invocation::Action::kDryRun) {
    return fail("--topology describes a machine to plan for; add --dry-run");
  }
  if (run.spec.detached() && !run.spec.streams().stdin_ranks().empty()) {
    return fail("a detached job has no standard input; leave out --stdin");
  }
  if (!run.spec.detached() && find_given(segments, "stdin") == nullptr) {
    run.spec.mutable_streams()->set_stdin_ranks("0");
  }
  return {};
}

}  // namespace

Result<Invocation> parse_command_line(std::span<const std::string> args,
                                      const Environment& environment, StandIn stand_in) {
  using enum Invocation::Action;
  std::vector<Segment> segments;
  RANKD_TRY(read_command_line(args, stand_in, segments));
  if (const GivenOption* help = find_given(segments, "help")) {
    return Invocation{.action = help->values == std::vector<std::string>{"all"} ? kHelpAll : kHelp};
  }
  if (find_given(segments, "version") != nullptr) return Invocation{kVersion, stand_in};

  Invocation run{.stand_in = stand_in};
  adopt_habits(run);
  RANKD_TRY(find_programs(segments, stand_in, run.spec));
  RANKD_TRY(add_options_from_variables(stand_in, environment, segments));
  RANKD_TRY(expand_tune_files(environment, segments));
  LaunchVariables variables;
  if (stand_in == StandIn::kOpenMpi)
    variables = RANKD_TRY(read_parameter_files(environment, segments));
  RANKD_TRY(apply_options(segments, run));
  variables.environment = variables_heard_by(
      stand_in, RANKD_TRY(apply_environment_options(segments, environment, stand_in, run.spec)));
  RANKD_TRY(apply_variables(variables, segments, run));
  run.rsh = RANKD_TRY(choose_starter(segments, variables, stand_in));

  if (split(args[0], '/').back() == "mpiexec.hydra")
    variables.environment.set_default("RANKRUN_DIALECT", "intel");
  std::vector<std::vector<GivenOption>> per_app;
  per_app.reserve(segments.size());
  for (const Segment& segment : segments) per_app.push_back(segment.options);
  run.logins = RANKD_TRY(apply_placement_options(per_app, variables, stand_in, run.spec));
  size_multi_prog(run.spec);
  complete_habits(segments, run);
  return run;
}

ReportRequest requested_reports(std::span<const std::string> args, StandIn stand_in) {
  std::vector<Segment> segments;
  std::ignore = read_command_line(args, stand_in, segments);
  ReportRequest reports;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      std::ignore = apply_report_option(option, reports);
    }
  }
  return reports;
}

}  // namespace rankd
