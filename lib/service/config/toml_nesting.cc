#include "lib/service/config/toml_nesting.h"

#include <algorithm>
#include <string>

namespace rankd {
namespace {

// The position of the last quote of the string that opens at `start`, or the end of the text.
size_t end_of_string(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string triple(3, quote);
  const bool is_multiline = text.substr(start).starts_with(triple);
  for (size_t at = start + (is_multiline ? 3 : 1); at < text.size(); ++at) {
    if (text[at] == '\\' && quote == '"') {
      ++at;
    } else if (!is_multiline && text[at] == quote) {
      return at;
    } else if (is_multiline && text.substr(at).starts_with(triple)) {
      // Up to two quotes before the closing three are part of the string.
      return std::min({text.find_first_not_of(quote, at), at + 5, text.size()}) - 1;
    }
  }
  return text.size();
}

}  // namespace

// Other mistakes need no care here, because the parser reads no further than the first.
std::optional<size_t> find_deep_nesting(std::string_view text) {
  size_t parts = 1;
  size_t open = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'') at = end_of_string(text, at);
    if (letter == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    if (letter == '.') ++parts;
    if (letter == '=' || letter == ',' || letter == '\n') parts = 1;
    if (letter == '[' || letter == '{') ++open;
    if ((letter == ']' || letter == '}') && open > 0) --open;
    if (std::max(parts, open) > kMostTomlNesting)
      return 1 + std::ranges::count(text.substr(0, at), '\n');
  }
  return std::nullopt;
}

}  // namespace rankd
