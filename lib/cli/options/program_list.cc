#include "lib/cli/options/program_list.h"

#include <algorithm>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/sets/id_set.h"

namespace rankd {
namespace {

bool has_host_file(const Segment& segment) {
  return segment.has(OptionKey::kHostFile) || segment.has(OptionKey::kMachineFile);
}

// With `shares_hosts`, only the first program gets a --host, which makes it the whole job's.
void apply_defaults(const std::vector<GivenOption>& defaults, bool first, bool shares_hosts,
                    Segment& program) {
  std::vector<GivenOption> options;
  for (const GivenOption& option : defaults) {
    // Variables add up; a line's own size or hosts replace the default.
    const bool replaced = option.spec->topic == OptionTopic::kSize && program.has(*option.spec);
    const bool is_for_each =
        option.spec->traits.per_program && !(shares_hosts && option.key() == OptionKey::kHosts);
    if (!replaced && (first || is_for_each)) options.push_back(option);
  }
  program.options.insert(program.options.begin(), options.begin(), options.end());
}

// The ranks that the lines of a multi-prog file have taken so far.
class TakenRanks {
 public:
  Result<> claim(IdRange range, size_t line) {
    const auto next = owners_.lower_bound(range.first);
    if (next != owners_.end() && next->second.first <= range.last) {
      return fail("rank {} already has a program, on line {}",
                  std::max(range.first, next->second.first), next->second.line);
    }
    owners_.emplace(range.last, Owner{range.first, line});
    return {};
  }

 private:
  struct Owner {
    uint32_t first = 0;
    size_t line = 0;
  };
  // By each range's last rank.
  std::map<uint32_t, Owner> owners_;
};

Result<v1::RankOverride> wrapper_for(std::string_view ranks, std::string_view command) {
  v1::RankOverride change = RANKD_TRY(override_for(ranks));
  for (std::string& word : RANKD_TRY(split_command(command))) change.add_wrapper(std::move(word));
  if (change.wrapper().empty()) return fail("the command for ranks {} is empty", change.ranks());
  return change;
}

Result<std::vector<Segment>> read_app_line(const TextFile& file, std::string_view line,
                                           size_t number, const LauncherProfile& profile) {
  std::vector<Segment> segments;
  RANKD_TRY(read_segments(RANKD_TRY(split_quoted(line, Percent::kKeep)), profile, segments));
  for (Segment& segment : segments) {
    using enum OptionKey;
    for (const OptionKey key : {kAppFile, kMultiProg, kHelp, kVersion}) {
      if (!segment.has(key)) continue;
      return fail("{} works only on the command line", split(option_with(key).spellings, ' ')[0]);
    }
    // Values are checked later, when only the spelling can say where they came from.
    for (GivenOption& option : segment.options)
      option.spelling = fmt::format("{}:{}: {}", file.name(), number, option.spelling);
  }
  return segments;
}

}  // namespace

Result<std::vector<GivenOption>> read_option_file(const TextFile& file,
                                                  const LauncherProfile& profile) {
  std::vector<GivenOption> options;
  const auto read_line = [&](std::string_view line, size_t number) -> Result<> {
    for (Segment& segment : RANKD_TRY(read_app_line(file, line, number, profile))) {
      if (!segment.argv.empty())
        return fail("this file may have only options; give one with programs to -configfile");
      std::ranges::move(segment.options, std::back_inserter(options));
    }
    return {};
  };
  RANKD_TRY(file.for_each_line(read_line, TextFile::Syntax::kShell));
  return options;
}

Result<std::vector<Segment>> read_app_file(const TextFile& file, Segment command_line,
                                           const LauncherProfile& profile) {
  std::vector<GivenOption>& defaults = command_line.options;
  std::vector<Segment> programs;
  const auto read_line = [&](std::string_view line, size_t number) -> Result<> {
    for (Segment& segment : RANKD_TRY(read_app_line(file, line, number, profile))) {
      if (!segment.argv.empty()) {
        programs.push_back(std::move(segment));
      } else if (!segment.options.empty() && !programs.empty()) {
        return fail("there is no program; options for all programs go before the first");
      } else {
        std::ranges::move(segment.options, std::back_inserter(defaults));
      }
    }
    return {};
  };
  RANKD_TRY(file.for_each_line(read_line, TextFile::Syntax::kShell));
  if (programs.empty()) return fail("{}: no line names a program", file.name());
  const bool shares_hosts =
      !has_host_file(command_line) && std::ranges::none_of(programs, [](const Segment& program) {
        return program.has(OptionKey::kHosts) || has_host_file(program);
      });
  for (Segment& program : programs)
    apply_defaults(defaults, &program == programs.data(), shares_hosts, program);
  return programs;
}

Result<std::vector<v1::RankOverride>> read_multi_prog(const TextFile& file) {
  std::vector<v1::RankOverride> lines;
  TakenRanks taken;
  const auto read_line = [&](std::string_view line, size_t number) -> Result<> {
    const std::vector<Word> words = RANKD_TRY(split_quoted(line, Percent::kProtect));
    auto word = words.begin();
    std::string ranks;
    // People write "0, 2 - 3" too.
    while (word != words.end() && (ranks.empty() || ranks.ends_with(',') || ranks.ends_with('-') ||
                                   word->text.starts_with(',') || word->text == "-")) {
      ranks += (word++)->text;
    }
    v1::RankOverride change = RANKD_TRY(override_for(ranks == "*" ? "all" : ranks));
    if (word == words.end()) return fail("there is no program after the ranks \"{}\"", ranks);
    for (; word != words.end(); ++word) change.add_argv(word->text);

    if (change.ranks() == "all") {
      if (!lines.empty() && lines[0].ranks() == "all") return fail("only one line can have \"*\"");
      lines.insert(lines.begin(), std::move(change));
      return {};
    }
    for (const IdRange& range : RANKD_TRY(parse_id_ranges(ranks))) {
      RANKD_TRY(taken.claim(range, number));
    }
    lines.push_back(std::move(change));
    return {};
  };
  RANKD_TRY(file.for_each_line(read_line, TextFile::Syntax::kShell));
  if (lines.empty()) return fail("{}: no line names a program", file.name());
  return lines;
}

Result<v1::RankOverride> override_for(std::string_view ranks) {
  const std::string list = to_lower(trim(ranks));
  if (list != "all" && RANKD_TRY(parse_id_ranges(list)).empty()) {
    return fail("the ranks are missing; give \"all\" or a list such as 0,2-3");
  }
  v1::RankOverride change;
  change.set_ranks(list);
  return change;
}

Result<v1::RankOverride> parse_wrap(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) {
    return fail("\"{}\" is not RANKS:COMMAND, such as \"0:gdb --args\"", text);
  }
  return wrapper_for(text.substr(0, colon), text.substr(colon + 1));
}

Result<std::vector<v1::RankOverride>> parse_gtool(std::string_view text) {
  std::vector<v1::RankOverride> changes;
  for (const std::string_view tool : split(text, ';')) {
    if (trim(tool).empty()) continue;
    const size_t colon = tool.rfind(':');
    if (colon == std::string_view::npos) return fail("\"{}\" is not COMMAND:RANKS", trim(tool));
    const std::string_view ranks = tool.substr(colon + 1);
    if (const size_t mode = ranks.find_first_of("=@"); mode != std::string_view::npos) {
      return fail("\"{}\" is not supported; name only the ranks", ranks.substr(mode));
    }
    changes.push_back(RANKD_TRY(wrapper_for(ranks, tool.substr(0, colon))));
  }
  return changes;
}

Result<std::vector<v1::RankOverride>> read_gtool_file(const TextFile& file) {
  std::vector<v1::RankOverride> changes;
  const auto read_line = [&](std::string_view line, size_t /*number*/) -> Result<> {
    std::ranges::move(RANKD_TRY(parse_gtool(line)), std::back_inserter(changes));
    return {};
  };
  RANKD_TRY(file.for_each_line(read_line, TextFile::Syntax::kShell));
  return changes;
}

}  // namespace rankd
