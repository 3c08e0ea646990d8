// Every launcher's options for when a job ends, and with which code.
#pragma once

#include "client/rankrun/option.h"
#include "lib/base/result.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Does nothing for an option that is not about the ending.
Result<> apply_ending_option(const GivenOption& option, v1::Ending& ending);

}  // namespace rankd
