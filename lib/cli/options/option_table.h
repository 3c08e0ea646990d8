// Every option of rankrun, and the grammar that finds them among a command line's words.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/option.h"
#include "lib/model/formats/shell_words.h"

namespace rankd {

// In order of topic.
const std::vector<OptionSpec>& option_table();

// Takes a spelling with one dash or two. Null if there is no such option.
const OptionSpec* find_option(std::string_view spelling);

// The first row with that key, which some row must have.
const OptionSpec& option_with(OptionKey key);

// Makes the option that a variable or a --runtime-options item stands for. `name` is spelled as in
// the option's row, and has been set to `value`. Returns nothing for a switch whose value does not
// give the option.
Result<std::optional<GivenOption>> option_for_setting(const OptionSpec& option,
                                                      std::string_view name,
                                                      std::string_view value);
// Strips the leading "!" from a name in OptionTraits.
std::string_view without_negation(std::string_view name);

// The options and the command of one program: the part of a command line between two colons.
struct Segment {
  std::vector<GivenOption> options;
  std::vector<std::string> argv;

  bool has(OptionKey key) const;
  bool has(const OptionSpec& option) const;
};

// Appends at least one segment. After a failure, `segments` holds what came before it. Nothing is
// read after --help.
Result<> read_segments(std::span<const Word> words, const LauncherProfile& profile,
                       std::vector<Segment>& segments);

// The last use of an option with that key, or null.
const GivenOption* find_given(std::span<const Segment> segments, OptionKey key);

}  // namespace rankd
