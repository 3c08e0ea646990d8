// The other launchers' options that rankrun does not act on, and the spellings to which they give
// different meanings.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "client/rankrun/option.h"
#include "client/rankrun/stand_in.h"
#include "lib/base/result.h"

namespace rankd {

// Those that have no effect, and those that are refused.
std::span<const OptionSpec> foreign_option_specs();

// The option that a spelling without dashes means to that launcher.
std::string_view spelling_in(StandIn stand_in, std::string_view spelling);

// The options that mean the same as the items of Open MPI 5's --runtime-options.
Result<std::vector<GivenOption>> expand_runtime_options(const GivenOption& option);

}  // namespace rankd
