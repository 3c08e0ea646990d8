#include "client/rankrun/option_table.h"

#include <algorithm>
#include <array>
#include <numeric>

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
    {"--display-map --display-devel-map -print-rank-map", 0, "",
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
    {"--rank-env", 1, "RANKS:NAME=VALUE", "Set a variable for these ranks", kPerRank},
    {"-x", 1, "NAME[=VALUE]", "Set or pass on a variable for this program; NAME may end in *",
     kPerRank},
    {"-env", 2, "NAME VALUE", "Set a variable for this program; NAME=VALUE works too", kPerRank},
    {"-genv", 2, "NAME VALUE", "Set a variable for every program; NAME=VALUE works too", kPerRank},
    {"-genvall", 0, "", "Pass on all of the caller's variables, which is the default", kPerRank},
    {"-genvnone", 0, "", "Pass on none of the caller's variables", kPerRank},
    {"-genvlist", 1, "NAMES", "Pass on only these of the caller's variables", kPerRank},
    {"-genvexcl", 1, "NAMES", "Pass on all but these of the caller's variables", kPerRank},
    {"-envall", 0, "", "-genvall for this program", kPerRank},
    {"-envnone", 0, "", "-genvnone for this program", kPerRank},
    {"-envlist", 1, "NAMES", "-genvlist for this program", kPerRank},
    {"-envexcl", 1, "NAMES", "-genvexcl for this program", kPerRank},
    {"-wdir -wd", 1, "DIR", "Run this program in DIR", kPerRank},
    {"-gwdir", 1, "DIR", "Run every program without a -wdir in DIR", kPerRank},
    {"--path", 1, "DIRS", "Put DIRS at the front of this program's PATH", kPerRank},
    {"-gpath", 1, "DIRS", "Put DIRS at the front of every program's PATH", kPerRank},

    {"--exit-code", 1, "POLICY",
     "The code when all ranks end normally: lowest-rank (default), highest-rank, max or ignore",
     kEnding},
    {"--exit-report", 1, "LEVEL", "What stderr gets: auto (default), none, histogram or all",
     kEnding},
    {"-print-all-exitcodes", 0, "", "The same as --exit-report all", kEnding},
    {"--kill-on-bad-exit", 0, "", "Stop the job when a rank exits with a code other than 0",
     kEnding},
    {"--keep-going", 0, "", "When a rank dies, tell the others and let them run", kEnding},
    {"--timeout", 1, "SECONDS", "Stop the job after this long, and exit with 124", kEnding},
    {"--grace", 1, "SECONDS", "The time between SIGTERM and SIGKILL (default 10)", kEnding},
    {"--mem-limit", 1, "SIZE", "The most memory for the job on each node, such as 512M or 4G",
     kEnding},
    {"--detach", 0, "", "Print the job's number and leave it running on the cluster", kEnding},

    {"--tag-output", 0, "", "Start each line with [1,RANK]<stdout>:", kStreams},
    {"-l -prepend-rank", 0, "", "Start each line with [RANK]", kStreams},
    {"--timestamp-output", 0, "", "Start each line with its time in UTC", kStreams},
    {"--merge-stderr-to-stdout", 0, "", "Send the ranks' stderr to stdout", kStreams},
    {"--output-dir --output-filename", 1, "DIR",
     "Write each rank's output to DIR/rank.N.out and DIR/rank.N.err, on its host", kStreams},
    {"--output", 1, "LIST", "Open MPI 5's form of those: tag, timestamp, merge, dir=DIR", kStreams},
    {"--stdin -s", 1, "RANKS|all|none", "The ranks that read standard input (default 0)", kStreams},

    {"--json", 0, "", "Make stdout one JSON document, with the ranks' output inside", kReports},
    {"--xml", 0, "", "Make stdout one XML document, with the ranks' output inside", kReports},
    {"--report", 1, "FILE", "Write the report to FILE: XML if it ends in .xml, otherwise JSON",
     kReports},

    {"--mca --gmca --omca --gomca", 2, "NAME VALUE", "Set OMPI_MCA_NAME for every rank", kOther},
    {"--pmixmca --gpmixmca", 2, "NAME VALUE", "Set PMIX_MCA_NAME for every rank", kOther},
    {"--prtemca", 2, "NAME VALUE", "Set PRTE_MCA_NAME for every rank", kOther},
    {"-am", 1, "FILE", "Have Open MPI read its parameters from FILE", kOther},
    {"--rsh -launcher-exec -bootstrap-exec", 1, "COMMAND",
     "What starts daemons on other hosts in place of ssh", kOther},
    {"--standalone", 0, "", "Use no cluster, even where one is configured", kOther},
    {"--allow-run-as-root", 0, "", "Accepted, and not needed", kOther},
    {"--help -h", 0, "", "Show the options; \"--help all\" adds those with no effect", kOther},
    {"--version -V -info", 0, "", "Show the version", kOther},

    {"--verbose -v --quiet -q --show-progress --display-allocation", 0, "",
     "Another launcher's own messages", kNoEffect},
    {"--debug-daemons --debug-daemons-file --debug-devel -d --leave-session-attached -profile", 0,
     "", "Debugs another launcher", kNoEffect},
    {"--report-state-on-timeout", 0, "", "A timeout always lists what the ranks were doing",
     kNoEffect},
    {"--prefix --launch-agent", 1, "PATH", "Where Open MPI's daemon is", kNoEffect},
    {"--noprefix --novm --use-regexp --fwd-mpirun-port --do-not-resolve", 0, "",
     "How Open MPI's daemons start", kNoEffect},
    {"--max-vm-size --personality", 1, "VALUE", "How Open MPI's daemons start", kNoEffect},
    {"-launcher -bootstrap -rmk", 1, "NAME", "Hydra's starter and scheduler; rankrun finds both",
     kNoEffect},
    {"-demux -topolib -branch-count -pmi-connect", 1, "VALUE", "Hydra's internals", kNoEffect},
    {"-iface -localhost", 1, "NAME", "How Hydra's daemons reach each other", kNoEffect},
    {"-pmi-port -pmi-aggregate -pmi-noaggregate -disable-hostname-propagation -disable-x", 0, "",
     "Hydra's internals", kNoEffect},
    {"-cleanup", 0, "", "A job's processes are always removed", kNoEffect},
    {"-ordered-output", 0, "", "Lines from different ranks never mix", kNoEffect},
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

// Consumes one option and its values from the front of `words`.
Result<GivenOption> take_option(std::span<const Word>& words) {
  const std::string_view word = words.front().text;
  words = words.subspan(1);
  const size_t equals = word.find('=');
  GivenOption given{.spelling = std::string(word.substr(0, equals))};
  if (equals != std::string_view::npos) given.values.emplace_back(word.substr(equals + 1));
  const OptionSpec* option = find_option(given.spelling);
  if (option == nullptr) return unknown_option(given.spelling);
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

Result<> read_segments(std::span<const Word> words, std::vector<Segment>& segments) {
  segments.emplace_back();
  for (bool in_options = true; !words.empty();) {
    const Word& word = words.front();
    if (in_options && word.text.starts_with('-') && word.text != "--") {
      segments.back().options.push_back(RANKD_TRY(take_option(words)));
      continue;
    }
    if (is_separator(word)) {
      segments.emplace_back();
    } else if (!in_options || word.text != "--") {
      segments.back().argv.push_back(word.text);
    }
    in_options = is_separator(word);
    words = words.subspan(1);
  }
  return {};
}

}  // namespace rankd
