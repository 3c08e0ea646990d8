// Asks a scheduler what its variables do not say, by running one of its commands.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Runs the words of `command`, with no shell, and returns their output. That is empty if the
// program is not installed. The command's error messages go to our stderr.
Result<std::string> command_output(std::string_view command);

}  // namespace rankd
