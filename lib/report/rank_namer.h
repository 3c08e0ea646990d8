#pragma once

#include <functional>
#include <string>

#include "lib/report/wording.h"

namespace rankd {

// Puts a set of ranks into words. For one job that is name_ranks(). A view of several jobs numbers
// their ranks in one sequence, and has words of its own for those numbers.
using RankNamer = std::function<std::string(const RankSet&)>;

}  // namespace rankd
