// Splits a command into words at white space, and honours quotes and backslashes as a shell does.
// Nothing is expanded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

struct Word {
  std::string text;
  // Whether any part of the word was quoted. A quoted ":" is an argument, and separates nothing.
  bool quoted = false;
};

// With kProtect, a percent sign in single quotes or after a backslash is doubled, so that a later
// expansion of placeholders leaves it as it is.
enum class Percent { kKeep, kProtect };

// Both fail on a quote that is never closed.
Result<std::vector<Word>> split_quoted(std::string_view text, Percent percent);
Result<std::vector<std::string>> split_command(std::string_view text);

}  // namespace rankd
