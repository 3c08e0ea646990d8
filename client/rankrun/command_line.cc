#include "client/rankrun/command_line.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "client/rankrun/environment_options.h"
#include "client/rankrun/option_table.h"
#include "client/rankrun/placement_options.h"
#include "client/rankrun/program_list.h"
#include "lib/base/text.h"
#include "lib/sets/id_set.h"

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

Result<uint64_t> parse_milliseconds(std::string_view seconds) {
  // A time in nanoseconds must still fit in 64 bits.
  constexpr uint64_t kLongest = 1'000'000'000'000;
  const std::optional<uint64_t> milliseconds = parse_scaled(trim(seconds), 1e3);
  if (!milliseconds || *milliseconds > kLongest) {
    return fail("\"{}\" is not a number of seconds from 0 to {}", seconds, kLongest / 1000);
  }
  return *milliseconds;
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

Result<v1::ExitPolicy> parse_exit_policy(std::string_view word) {
  if (word == "lowest-rank") return v1::EXIT_POLICY_LOWEST_RANK;
  if (word == "highest-rank") return v1::EXIT_POLICY_HIGHEST_RANK;
  if (word == "max") return v1::EXIT_POLICY_MAX;
  if (word == "ignore") return v1::EXIT_POLICY_IGNORE;
  return fail("\"{}\" is not lowest-rank, highest-rank, max or ignore", word);
}

Result<std::string> parse_path(std::string_view text) {
  if (text.empty()) return fail("the path is empty");
  return std::string(text);
}

Result<> apply_display(std::string_view list, Invocation& run) {
  for (const std::string_view item : split(list, ',')) {
    const std::string word = to_lower(item);
    if (word == "map" || word == "map-devel") {
      run.display_map = true;
    } else if (word == "bind" || word == "bindings") {
      run.report_bindings = true;
    } else if (word != "alloc" && word != "allocation") {
      return fail("\"{}\" is not map or bindings", item);
    }
  }
  return {};
}

Result<> apply_output(std::string_view list, Invocation& run) {
  for (const std::string_view item : split(list, ',')) {
    const std::string word = to_lower(item);
    if (word == "tag") {
      run.lines.tag = TagStyle::kOpenMpi;
    } else if (word == "timestamp") {
      run.lines.timestamp = true;
    } else if (word == "merge" || word == "merge-stderr-to-stdout") {
      run.lines.merge_streams = true;
    } else if (word.starts_with("dir=") || word.starts_with("directory=")) {
      run.spec.mutable_streams()->set_output_directory(
          RANKD_TRY(parse_path(item.substr(item.find('=') + 1))));
    } else {
      return fail("\"{}\" is not tag, timestamp, merge or dir=DIR", item);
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
  if (name == "kill-on-bad-exit") run.spec.mutable_ending()->set_kill_on_bad_exit(true);
  if (name == "keep-going") run.spec.mutable_ending()->set_keep_going(true);
  if (name == "detach") run.spec.set_detached(true);
  if (name == "tag-output") run.lines.tag = TagStyle::kOpenMpi;
  if (name == "l") run.lines.tag = TagStyle::kHydra;
  if (name == "timestamp-output") run.lines.timestamp = true;
  if (name == "merge-stderr-to-stdout") run.lines.merge_streams = true;
  if (name == "standalone") run.standalone = true;
}

Result<> apply_value(std::string_view name, std::string_view value, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  if (name == "topology") run.topology_file = RANKD_TRY(parse_path(value));
  if (name == "display") return apply_display(value, run);
  if (name == "wrap") add_overrides({RANKD_TRY(parse_wrap(value))}, spec);
  if (name == "gtool") add_overrides(RANKD_TRY(parse_gtool(value)), spec);
  if (name == "rank-env") return add_rank_env(value, spec);
  if (name == "exit-code")
    spec.mutable_ending()->set_exit_policy(RANKD_TRY(parse_exit_policy(value)));
  if (name == "exit-report") {
    const std::optional<ExitReport> level = parse_exit_report(value);
    if (!level) return fail("\"{}\" is not auto, none, histogram or all", value);
    run.exit_report = *level;
  }
  if (name == "timeout")
    spec.mutable_ending()->set_timeout_ms(RANKD_TRY(parse_milliseconds(value)));
  if (name == "grace") spec.mutable_ending()->set_grace_ms(RANKD_TRY(parse_milliseconds(value)));
  if (name == "mem-limit") spec.set_memory_limit_bytes(RANKD_TRY(parse_size(value)));
  if (name == "output-dir")
    spec.mutable_streams()->set_output_directory(RANKD_TRY(parse_path(value)));
  if (name == "output") return apply_output(value, run);
  if (name == "stdin") {
    spec.mutable_streams()->set_stdin_ranks(
        to_lower(value) == "none" ? "" : RANKD_TRY(override_for(value)).ranks());
  }
  if (name == "rsh") {
    run.rsh = RANKD_TRY(split_command(value));
    if (run.rsh.empty()) return fail("the command is empty");
  }
  return {};
}

// The last use of an option, or null.
const GivenOption* find_given(std::span<const Segment> segments, std::string_view name) {
  const GivenOption* found = nullptr;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      if (option.name == name) found = &option;
    }
  }
  return found;
}

Result<> read_command_line(std::span<const std::string> args, std::vector<Segment>& segments) {
  std::vector<Word> words;
  for (const std::string& arg : args.subspan(args.empty() ? 0 : 1)) words.push_back({arg});
  return read_segments(words, segments);
}

// Reads the appfile or multi-prog file, if there is one, and leaves a segment for each of
// spec.apps.
Result<> find_programs(std::vector<Segment>& segments, v1::JobSpec& spec) {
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
      segments = RANKD_TRY(read_app_file(file, segments[0]));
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
Result<> apply_variables(const Environment& variables, std::span<const Segment> segments,
                         Invocation& run) {
  const auto fall_back = [&](std::string_view option, std::string_view variable) -> Result<> {
    const std::string_view value = variables.get(variable).value_or("");
    // Hydra takes -1 for no time limit.
    if (value.empty() || value == "-1" || find_given(segments, option) != nullptr) return {};
    return within(variable, apply_value(option, value, run));
  };
  RANKD_TRY(fall_back("timeout", "MPIEXEC_TIMEOUT"));
  RANKD_TRY(fall_back("timeout", "I_MPI_JOB_TIMEOUT"));
  RANKD_TRY(fall_back("gtool", "I_MPI_GTOOL"));
  for (const std::string_view variable :
       {"OMPI_MCA_orte_rsh_agent", "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"}) {
    RANKD_TRY(fall_back("rsh", variable));
  }
  // An agent may list alternatives, as in "ssh : rsh".
  run.rsh.erase(std::ranges::find(run.rsh, ":"), run.rsh.end());
  for (const std::string_view variable : {"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"}) {
    const std::string_view text = variables.get(variable).value_or("");
    for (std::string& word : RANKD_TRY(within(variable, split_command(text)))) {
      if (run.rsh.empty()) run.rsh.emplace_back("ssh");
      run.rsh.push_back(std::move(word));
    }
  }

  // Such as "5", "+5" or "5,pid".
  std::string_view debug = split(variables.get("I_MPI_DEBUG").value_or(""), ',')[0];
  if (debug.starts_with('+') || debug.starts_with('-')) debug.remove_prefix(1);
  run.report_bindings |= parse_number<int>(debug).value_or(0) >= 4;
  return {};
}

Result<> apply_options(std::span<const Segment> segments, Invocation& run) {
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      RANKD_TRY(within(option.spelling, apply_report_option(option, run.reports)));
      if (option.values.empty()) {
        apply_flag(option.name, run);
      } else {
        RANKD_TRY(within(option.spelling, apply_value(option.name, option.values[0], run)));
      }
    }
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
                                      const Environment& environment) {
  using enum Invocation::Action;
  std::vector<Segment> segments;
  RANKD_TRY(read_command_line(args, segments));
  if (const GivenOption* help = find_given(segments, "help")) {
    return Invocation{.action = help->values == std::vector<std::string>{"all"} ? kHelpAll : kHelp};
  }
  if (find_given(segments, "version") != nullptr) return Invocation{.action = kVersion};

  Invocation run;
  RANKD_TRY(find_programs(segments, run.spec));
  RANKD_TRY(apply_options(segments, run));
  Environment variables = RANKD_TRY(apply_environment_options(segments, environment, run.spec));
  RANKD_TRY(apply_variables(variables, segments, run));

  if (split(args[0], '/').back() == "mpiexec.hydra")
    variables.set_default("RANKRUN_DIALECT", "intel");
  std::vector<std::vector<GivenOption>> per_app;
  per_app.reserve(segments.size());
  for (Segment& segment : segments) per_app.push_back(std::move(segment.options));
  RANKD_TRY(apply_placement_options(per_app, variables, run.spec));
  size_multi_prog(run.spec);
  return run;
}

ReportRequest requested_reports(std::span<const std::string> args) {
  std::vector<Segment> segments;
  std::ignore = read_command_line(args, segments);
  ReportRequest reports;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      std::ignore = apply_report_option(option, reports);
    }
  }
  return reports;
}

}  // namespace rankd
