// Ordered lists of host names, written with ranges: "n[01-04,7],r[1-2]b[01-02]".
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr size_t kMaxHosts = 1'000'000;

// Gives the names in the order written, with any repeats. Leading zeros fix a number's width. A
// list of more than kMaxHosts names is refused before any is made.
Result<std::vector<std::string>> expand_host_list(std::string_view text);

// The inverse of expand_host_list(). Consecutive names that differ only in a trailing number become
// a range.
std::string compress_host_list(std::span<const std::string> names);

}  // namespace rankd
