#include "lib/cli/options/option_table.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "lib/base/core/text.h"
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/option_rows.h"
#include "lib/cli/options/suggestions.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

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
  if (const Suggestion* other = find_suggestion(spelling))
    return fail("{} is an option of {}. {}", spelling, other->launcher, other->advice);
  constexpr size_t kLongest = 40;
  const std::string typed = to_lower(without_dashes(spelling).substr(0, kLongest));
  std::string_view best;
  size_t best_distance = std::max<size_t>(typed.size() / 3, 1) + 1;
  for (const OptionSpec& option : option_table()) {
    if (option.action.is_refused) break;
    for (const std::string_view known : split(option.spellings, ' ')) {
      const std::string name = to_lower(without_dashes(known));
      const bool shortened = typed.size() >= 3 && name.starts_with(typed);
      const size_t distance = shortened ? 1 : edit_distance(typed, name);
      if (distance >= best_distance || distance >= name.size()) continue;
      best = known;
      best_distance = distance;
    }
  }
  if (best.empty()) return fail("unknown option {}; --help all lists the options", spelling);
  return fail("unknown option {}; did you mean {}?", spelling, best);
}

bool is_separator(const Word& word) { return word.text == ":" && !word.quoted; }

const OptionSpec* find_option_of(const LauncherProfile& profile, std::string_view spelling) {
  const auto alias =
      std::ranges::find(profile.spellings, without_dashes(spelling), &OptionAlias::name);
  return find_option(alias != profile.spellings.end() ? alias->option : spelling);
}

// Adds the option that one item of --runtime-options, NAME or NAME=VALUE, stands for.
Result<> add_runtime_item(std::string_view item, const std::string& spelling,
                          std::vector<GivenOption>& options) {
  const size_t equals = item.find('=');
  const std::string name = to_lower(item.substr(0, equals));
  const std::string value(equals == std::string_view::npos ? "on" : item.substr(equals + 1));
  bool is_known = false;
  for (const OptionSpec& option : option_table()) {
    for (const std::string_view listed : split_words(option.traits.runtime_items)) {
      if (without_negation(listed) != name) continue;
      is_known = true;
      if (auto given = RANKD_TRY(option_for_setting(option, listed, value))) {
        options.emplace_back(*std::move(given)).spelling = spelling;
      }
    }
  }
  if (!is_known) return fail("\"{:.80}\" is not supported", item);
  return {};
}

// Consumes one option and its values from the front of `words`.
Result<GivenOption> read_option(std::span<const Word>& words, const LauncherProfile& profile) {
  const std::string_view word = words.front().text;
  words = words.subspan(1);
  const size_t equals = word.find('=');
  GivenOption given{.spelling = std::string(word.substr(0, equals))};
  if (equals != std::string_view::npos) given.values.emplace_back(word.substr(equals + 1));
  const OptionSpec* option = find_option_of(profile, given.spelling);
  // getopt lets a number follow a letter directly, as in -n4.
  if (option == nullptr && word.size() > 2 && parse_number<uint32_t>(word.substr(2))) {
    option = find_option_of(profile, word.substr(0, 2));
    given.values.emplace_back(word.substr(2));
  }
  if (option == nullptr) return unknown_option(given.spelling);
  if (option->action.is_refused)
    return fail("{} is not supported. {}", given.spelling, option->help);
  given.spec = option;
  if (given.key() == OptionKey::kHelp) {
    if (given.values.empty() && !words.empty()) given.values.push_back(words.front().text);
    words = {};
    return given;
  }
  if (option->value_count() == 0 && !given.values.empty())
    return fail("{} takes no value", given.spelling);

  while (given.values.size() < option->value_count()) {
    if (given.values.size() == 1 && option->traits.takes_assignment) {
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
    using enum OptionTopic;
    std::vector<OptionSpec> all;
    const auto add = [&](OptionTopic topic, std::span<const OptionSpec> rows) {
      for (const OptionSpec& row : rows) all.emplace_back(row).topic = topic;
    };
    add(kSize, size_options());
    add(kPlacement, placement_options());
    add(kSeeing, seeing_options());
    add(kPerRank, program_options());
    add(kPerRank, environment_options());
    add(kSweeps, sweep_options());
    add(kEnding, ending_options());
    add(kStreams, stream_options());
    add(kReports, report_options());
    add(kOther, mpi_library_options());
    add(kOther, launcher_options());
    add(kNoEffect, ignored_options());
    add(kRefused, refused_options());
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

const OptionSpec& option_with(OptionKey key) {
  return *std::ranges::find(option_table(), key,
                            [](const OptionSpec& option) { return option.action.key; });
}

std::string_view without_negation(std::string_view name) {
  return name.substr(name.starts_with('!') ? 1 : 0);
}

Result<std::optional<GivenOption>> option_for_setting(const OptionSpec& option,
                                                      std::string_view name,
                                                      std::string_view value) {
  GivenOption given{&option, std::string(without_negation(name))};
  if (option.value_count() > 0) {
    given.values.emplace_back(value);
  } else if (RANKD_TRY(parse_switch(value)) == name.starts_with('!')) {
    return std::nullopt;
  }
  return given;
}

bool Segment::has(OptionKey key) const {
  return std::ranges::count(options, key, &GivenOption::key) > 0;
}

bool Segment::has(const OptionSpec& option) const {
  return std::ranges::count(options, &option, &GivenOption::spec) > 0;
}

Result<> read_segments(std::span<const Word> words, const LauncherProfile& profile,
                       std::vector<Segment>& segments) {
  segments.emplace_back();
  for (bool in_options = true; !words.empty();) {
    const Word& word = words.front();
    if (in_options && word.text.starts_with('-') && word.text != "--") {
      std::vector<GivenOption>& options = segments.back().options;
      const GivenOption given = options.emplace_back(RANKD_TRY(read_option(words, profile)));
      if (given.key() != OptionKey::kRuntimeOptions) continue;
      for (const std::string_view item : split(given.values[0], ',')) {
        RANKD_TRY(within(given.spelling, add_runtime_item(item, given.spelling, options)));
      }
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

const GivenOption* find_given(std::span<const Segment> segments, OptionKey key) {
  const GivenOption* found = nullptr;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      if (option.key() == key) found = &option;
    }
  }
  return found;
}

}  // namespace rankd
