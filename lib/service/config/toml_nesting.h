#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace rankd {

// The most parts that a dotted key may have, and the most brackets and braces that may be open.
inline constexpr size_t kMostTomlNesting = 16;

// The number of the first line that nests deeper than kMostTomlNesting, if any. toml++ recurses
// once for each level and has no limit on a key's parts, so such a text could overflow its stack.
std::optional<size_t> find_deep_nesting(std::string_view text);

}  // namespace rankd
