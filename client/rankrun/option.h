// The vocabulary of rankrun's option table, which drives parsing, --help, the manual page and
// completion.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankd {

// The heading that an option is listed under, in order.
enum class OptionTopic {
  kSize,  // How many ranks, on which hosts.
  kPlacement,
  kSeeing,
  kPerRank,
  kEnding,
  kStreams,
  kReports,
  kOther,
  kNoEffect,  // Tunes another launcher, and is accepted so that its command lines run.
  kRefused,   // Would change the result, and cannot be honoured. Its help says what to do instead.
};

struct OptionSpec {
  // Separated by spaces and written as the help shows them, such as "-n -np --np". The first is
  // canonical. Each works with one dash or two; case matters.
  std::string_view spellings;
  // How many of the following words belong to it.
  int values = 0;
  // For the help, such as "N" or "NAME VALUE".
  std::string_view value_name;
  // One sentence or phrase, without a full stop.
  std::string_view help;
  OptionTopic topic = OptionTopic::kOther;

  // The canonical spelling without its dashes, such as "n".
  constexpr std::string_view name() const {
    const std::string_view first = spellings.substr(0, spellings.find(' '));
    return first.substr(first.find_first_not_of('-'));
  }
};

// One use of an option.
struct GivenOption {
  // OptionSpec::name().
  std::string_view name;
  // For messages: as typed, without any "=value", and after "FILE:LINE: " in an appfile.
  std::string spelling;
  std::vector<std::string> values;
};

}  // namespace rankd
