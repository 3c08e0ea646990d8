#include "client/rankrun/option_table.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "client/rankrun/foreign_options.h"
#include "client/rankrun/placement_options.h"
#include "lib/base/text.h"

namespace rankd {
namespace {

using enum OptionTopic;

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"--dry-run --do-not-launch", 0, "", "Show the plan, and start and hold nothing", kSeeing},
    {"--topology", 1, "FILE.xml", "With --dry-run, take every host to be this hwloc machine, idle",
     kSeeing},
    {"--report-bindings", 0, "", "Show each rank's pid, host and CPUs as it starts", kSeeing},
    {"--display-map --display-devel-map --display-diffable-map -print-rank-map", 0, "",
     "Show the ranks on each host, package and core", kSeeing},
    {"--display", 1, "LIST", "Open MPI 5's form of the last two: map, bindings", kSeeing},

    {"--app -configfile", 1, "FILE", "Read the programs from FILE, with their options, one a line",
     kPerRank},
    {"--multi-prog", 1, "FILE", "Read each rank's command from FILE's \"RANKS program args\" lines",
     kPerRank},
    {"--expand", 0, "", "Replace %{5000+rank}, %{host}, %{port} and the like for each rank",
     kPerRank},
    {"--wrap", 1, "RANKS:COMMAND", "Put COMMAND before these ranks' program", kPerRank},
    {"-gtool", 1, "COMMAND:RANKS;...", "Intel MPI's form of --wrap", kPerRank},
    {"-gtoolfile", 1, "FILE", "Read what -gtool takes from FILE, a tool on each line", kPerRank},
    {"--exec-agent", 1, "COMMAND", "The same as --wrap all:COMMAND", kPerRank},
    {"--rank-env", 1, "RANKS:NAME=VALUE", "Set a variable for these ranks", kPerRank},
    {"-x", 1, "NAME[=VALUE]", "Set or pass on a variable for this program; NAME may end in *",
     kPerRank},
    {"-env", 2, "NAME VALUE", "Set a variable for this program; NAME=VALUE works too", kPerRank},
    {"-genv", 2, "NAME VALUE", "Set a variable for every program; NAME=VALUE works too", kPerRank},
    {"-genvall -genvuser", 0, "", "Pass on all of the caller's variables, which is the default",
     kPerRank},
    {"-genvnone", 0, "", "Pass on none of the caller's variables", kPerRank},
    {"-genvlist", 1, "NAMES", "Pass on only these of the caller's variables", kPerRank},
    {"-genvexcl", 1, "NAMES", "Pass on all but these of the caller's variables", kPerRank},
    {"--unset-env", 1, "NAME", "The same as -genvexcl NAME", kPerRank},
    {"--prepend-env", 2, "NAME[SEP] VALUE",
     "Put VALUE at the front of this program's variable, joined by SEP or a colon", kPerRank},
    {"--append-env", 2, "NAME[SEP] VALUE", "The same at its end", kPerRank},
    {"-envall -envuser", 0, "", "-genvall for this program", kPerRank},
    {"-envnone", 0, "", "-genvnone for this program", kPerRank},
    {"-envlist", 1, "NAMES", "-genvlist for this program", kPerRank},
    {"-envexcl", 1, "NAMES", "-genvexcl for this program", kPerRank},
    {"-wdir -wd", 1, "DIR", "Run this program in DIR", kPerRank},
    {"-gwdir", 1, "DIR", "Run every program without a -wdir in DIR", kPerRank},
    {"--path", 1, "DIRS", "Put DIRS at the front of this program's PATH", kPerRank},
    {"-gpath", 1, "DIRS", "Put DIRS at the front of every program's PATH", kPerRank},
    {"-umask -gumask", 1, "OCTAL", "The ranks' umask, in place of the caller's", kPerRank},
    {"--rlimits", 1, "NAMES|all|none", "Which of the caller's resource limits the ranks get",
     kPerRank},
    {"-usize", 1, "N", "MPI_UNIVERSE_SIZE (default, or with SYSTEM or INFINITE: the slots)",
     kPerRank},

    {"--exit-code", 1, "POLICY",
     "The code when all ranks end normally: lowest-rank (default), highest-rank, max, or (of their "
     "bits) or ignore",
     kEnding},
    {"--exit-report", 1, "LEVEL", "What stderr gets: auto (default), none, histogram or all",
     kEnding},
    {"-print-all-exitcodes", 0, "", "The same as --exit-report all", kEnding},
    {"--kill-on-bad-exit --abort-on-failure", 0, "",
     "Stop the job when a rank exits with a code other than 0", kEnding},
    {"--no-kill-on-bad-exit", 0, "", "Do not, whatever the drop-in folder's habit", kEnding},
    {"--keep-going", 0, "", "When a rank dies, tell the others and let them run", kEnding},
    {"--no-abort-on-failure -disable-auto-cleanup -dac --enable-recovery --continuous", 0, "",
     "Both of the last two", kEnding},
    {"--with-ft", 1, "ulfm|no", "With ulfm, the same as --no-abort-on-failure", kEnding},
    {"--timeout", 1, "TIME",
     "Stop the job after this long, such as 90, 90s, 10m, 2h or 1:30:00, and exit with 124",
     kEnding},
    {"--grace", 1, "TIME", "The time between SIGTERM and SIGKILL (default 10s)", kEnding},
    {"--runtime-options --rtos", 1, "LIST",
     "Open MPI 5's form of some of those: error-nonzero-status=false, recoverable, timeout=TIME",
     kEnding},
    {"--mem-limit", 1, "SIZE", "The most memory for the job on each node, such as 512M or 4G",
     kEnding},
    {"--detach", 0, "", "Print the job's number and leave it running on the cluster", kEnding},

    {"--tag-output", 0, "", "Start each line with [1,RANK]<stdout>:", kStreams},
    {"-l -prepend-rank", 0, "", "Start each line with [RANK]", kStreams},
    {"--label", 0, "", "Start each line with HOST RANK:", kStreams},
    {"--no-label", 0, "", "Start lines with no tag", kStreams},
    {"-prepend-pattern", 1, "PATTERN",
     "Start each line with PATTERN, in which %r is the rank and %h the host", kStreams},
    {"-prepend-timestamp", 0, "", "Start each line with its local time", kStreams},
    {"--timestamp-output", 0, "", "Start each line with its time in UTC", kStreams},
    {"--merge-stderr-to-stdout", 0, "", "Send the ranks' stderr to stdout", kStreams},
    {"--output-dir", 1, "DIR",
     "Write each rank's output to DIR/rank.N.out and DIR/rank.N.err, on its host", kStreams},
    {"--output-filename --output-directory", 1, "DIR",
     "The same. In Open MPI's drop-in folder: copy it to DIR/1/rank.N/stdout and stderr", kStreams},
    {"--output", 1, "LIST", "Open MPI 5's form of those: tag, timestamp, merge, dir=DIR, file=FILE",
     kStreams},
    {"-outfile-pattern -outfile", 1, "PATTERN",
     "Write the ranks' stdout to the files that PATTERN names, on this host", kStreams},
    {"-errfile-pattern -errfile", 1, "PATTERN", "The same for stderr", kStreams},
    {"--stdin -s", 1, "RANKS|all|none", "The ranks that read standard input (default 0)", kStreams},

    {"--json", 0, "", "Make stdout one JSON document, with the ranks' output inside", kReports},
    {"--xml", 0, "", "Make stdout one XML document, with the ranks' output inside", kReports},
    {"--report", 1, "FILE", "Write the report to FILE: XML if it ends in .xml, otherwise JSON",
     kReports},

    {"--mca --gmca --omca --gomca", 2, "NAME VALUE", "Set OMPI_MCA_NAME for every rank", kOther},
    {"--pmixmca --gpmixmca", 2, "NAME VALUE", "Set PMIX_MCA_NAME for every rank", kOther},
    {"--prtemca", 2, "NAME VALUE", "Set PRTE_MCA_NAME for every rank", kOther},
    {"-am --amca", 1, "FILE", "Have Open MPI read its parameters from FILE", kOther},
    {"--tune", 1, "FILES", "Read Open MPI's parameters and -x options from FILES", kOther},
    {"--initial-errhandler", 1, "NAME", "Open MPI's first error handler", kOther},
    {"--stream-buffering", 1, "0|1|2", "Have Open MPI buffer stdout not at all, by lines or fully",
     kOther},
    {"--display-comm", 0, "", "Have Open MPI show its transports in MPI_Init", kOther},
    {"--display-comm-finalize", 0, "", "The same in MPI_Finalize", kOther},
    {"-trace", 0, "", "Preload Intel's trace collector", kOther},
    {"-trace-imbalance", 0, "", "Preload its collector of load imbalance", kOther},
    {"-check_mpi", 0, "", "Preload its correctness checker", kOther},
    {"-ilp64", 0, "", "Preload Intel MPI's interface for 64-bit integers", kOther},
    {"-tuning-file", 1, "FILE", "Intel MPI's tuning file; in its drop-in folder, -tune", kOther},
    {"--rsh -launcher-exec -bootstrap-exec", 1, "COMMAND",
     "What starts daemons on other hosts in place of ssh", kOther},
    {"-bootstrap-exec-args -launcher-exec-args", 1, "WORDS", "More arguments for what starts them",
     kOther},
    {"--report-pid", 1, "FILE|-|+", "Write rankrun's pid to FILE, to stdout or to stderr", kOther},
    {"--standalone", 0, "", "Use no cluster, even where one is configured", kOther},
    {"--allow-run-as-root", 0, "", "Accepted, and not needed", kOther},
    {"--help -h", 0, "",
     "Show the options; \"--help all\" adds the other launchers' that do nothing here", kOther},
    {"--version -V -info", 0, "", "Show the version", kOther},
});

std::string_view without_dashes(std::string_view spelling) {
  return spelling.substr(spelling.starts_with("--") ? 2 : (spelling.starts_with('-') ? 1 : 0));
}

// Counts a swap of neighbours as one edit.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

Failure unknown_option(std::string_view spelling) {
  constexpr size_t kLongest = 40;
  const std::string typed = to_lower(without_dashes(spelling).substr(0, kLongest));
  std::string_view best;
  size_t best_distance = std::max<size_t>(typed.size() / 3, 1) + 1;
  for (const OptionSpec& option : option_table()) {
    if (option.topic == kRefused) break;
    for (const std::string_view known : split(option.spellings, ' ')) {
      const std::string name = to_lower(without_dashes(known));
      const bool shortened = typed.size() >= 3 && name.starts_with(typed);
      const size_t distance = shortened ? 1 : edit_distance(typed, name);
      if (distance >= best_distance || distance >= name.size()) continue;
      best = known;
      best_distance = distance;
    }
  }
  if (best.empty()) return fail("unknown option {}; --help lists the options", spelling);
  return fail("unknown option {}; did you mean {}?", spelling, best);
}

bool is_separator(const Word& word) { return word.text == ":" && !word.quoted; }

const OptionSpec* find_option_of(StandIn stand_in, std::string_view spelling) {
  return find_option(spelling_in(stand_in, without_dashes(spelling)));
}

// Consumes one option and its values from the front of `words`.
Result<GivenOption> take_option(std::span<const Word>& words, StandIn stand_in) {
  const std::string_view word = words.front().text;
  words = words.subspan(1);
  const size_t equals = word.find('=');
  GivenOption given{.spelling = std::string(word.substr(0, equals))};
  if (equals != std::string_view::npos) given.values.emplace_back(word.substr(equals + 1));
  const OptionSpec* option = find_option_of(stand_in, given.spelling);
  // getopt lets a number follow a letter directly, as in -n4.
  if (option == nullptr && word.size() > 2 && parse_number<uint32_t>(word.substr(2))) {
    option = find_option_of(stand_in, word.substr(0, 2));
    given.values.emplace_back(word.substr(2));
  }
  if (option == nullptr) return unknown_option(given.spelling);
  if (option->topic == kRefused)
    return fail("{} is not supported. {}", given.spelling, option->help);
  given.name = option->name();
  if (given.name == "help") {
    if (given.values.empty() && !words.empty()) given.values.push_back(words.front().text);
    words = {};
    return given;
  }
  if (option->values == 0 && !given.values.empty())
    return fail("{} takes no value", given.spelling);

  while (std::cmp_less(given.values.size(), option->values)) {
    if (given.values.size() == 1 && (given.name == "env" || given.name == "genv")) {
      if (const size_t split_at = given.values[0].find('='); split_at != std::string::npos) {
        given.values = {given.values[0].substr(0, split_at), given.values[0].substr(split_at + 1)};
        break;
      }
    }
    if (words.empty()) return fail("{} must be followed by {}", given.spelling, option->value_name);
    given.values.push_back(words.front().text);
    words = words.subspan(1);
  }
  return given;
}

}  // namespace

const std::vector<OptionSpec>& option_table() {
  static const std::vector<OptionSpec> table = [] {
    std::vector<OptionSpec> all(placement_option_specs().begin(), placement_option_specs().end());
    all.insert(all.end(), kOptions.begin(), kOptions.end());
    all.insert(all.end(), foreign_option_specs().begin(), foreign_option_specs().end());
    std::ranges::stable_sort(all, {}, &OptionSpec::topic);
    return all;
  }();
  return table;
}

const OptionSpec* find_option(std::string_view spelling) {
  const std::string_view name = without_dashes(spelling);
  for (const OptionSpec& option : option_table()) {
    if (!option.spellings.contains(name)) continue;
    for (const std::string_view known : split(option.spellings, ' ')) {
      if (without_dashes(known) == name) return &option;
    }
  }
  return nullptr;
}

bool Segment::has(std::string_view option_name) const {
  return std::ranges::find(options, option_name, &GivenOption::name) != options.end();
}

Result<> read_segments(std::span<const Word> words, StandIn stand_in,
                       std::vector<Segment>& segments) {
  segments.emplace_back();
  for (bool in_options = true; !words.empty();) {
    const Word& word = words.front();
    if (in_options && word.text.starts_with('-') && word.text != "--") {
      std::vector<GivenOption> taken(1);
      taken[0] = RANKD_TRY(take_option(words, stand_in));
      if (taken[0].name == "runtime-options") taken = RANKD_TRY(expand_runtime_options(taken[0]));
      std::ranges::move(taken, std::back_inserter(segments.back().options));
      continue;
    }
    if (is_separator(word)) {
      // Scripts that add "-n N program :" in a loop leave one at the end.
      if (words.size() > 1) segments.emplace_back();
    } else if (!in_options || word.text != "--") {
      segments.back().argv.push_back(word.text);
    }
    in_options = is_separator(word);
    words = words.subspan(1);
  }
  return {};
}

const GivenOption* find_given(std::span<const Segment> segments, std::string_view name) {
  const GivenOption* found = nullptr;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      if (option.name == name) found = &option;
    }
  }
  return found;
}

}  // namespace rankd
