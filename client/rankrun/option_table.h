// Every option of rankrun, and the grammar that finds them among a command line's words.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/rankrun/option.h"
#include "client/rankrun/stand_in.h"
#include "lib/base/result.h"
#include "lib/formats/shell_words.h"

namespace rankd {

// In order of topic.
const std::vector<OptionSpec>& option_table();

// Takes a spelling with one dash or two. Null if there is no such option.
const OptionSpec* find_option(std::string_view spelling);

// What stands between two colons.
struct Segment {
  std::vector<GivenOption> options;
  std::vector<std::string> argv;

  bool has(std::string_view option_name) const;
};

// Appends at least one segment. After a failure, `segments` holds what came before it. Nothing is
// read after --help.
Result<> read_segments(std::span<const Word> words, StandIn stand_in,
                       std::vector<Segment>& segments);

// The last use of an option, or null.
const GivenOption* find_given(std::span<const Segment> segments, std::string_view name);

}  // namespace rankd
