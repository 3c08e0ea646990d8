// Every launcher's options for the ranks' input and output.
#pragma once

#include "client/rankrun/command_line.h"
#include "client/rankrun/option.h"

namespace rankd {

// Does nothing for an option that is not about streams.
Result<> apply_stream_option(const GivenOption& option, Invocation& run);

}  // namespace rankd
