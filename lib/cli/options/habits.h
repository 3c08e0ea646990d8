// What each launcher does without being asked, and scripts rely on. docs/reference/compatibility.md
// has the table.
#pragma once

#include <vector>

#include "lib/cli/options/command_line.h"
#include "lib/cli/options/option_table.h"

namespace rankd {

// Sets the defaults of run.stand_in, which options may then change.
void adopt_habits(Invocation& run);

// Adds an option for each of that launcher's variables that stands for one, unless it is given.
Result<> add_options_from_variables(StandIn stand_in, const Environment& caller,
                                    std::vector<Segment>& segments);

// The habits that depend on the finished request.
void complete_habits(std::span<const Segment> segments, const Environment& caller, Invocation& run);

}  // namespace rankd
