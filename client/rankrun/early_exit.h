// How rankrun speaks and ends while it has no session, and so no display.
#pragma once

#include <string>

#include "lib/cli/options/invocation.h"

namespace rankd {

// Writes one sentence to stderr, after the program's name.
void say_now(const std::string& message);

// Writes the result's message to stderr, and each report that was asked for. Returns the exit code.
int end_without_job(const ReportRequest& reports, const v1::JobResult& result);
// The same for a launch that is refused.
int refuse(const ReportRequest& reports, const Error& error);

}  // namespace rankd
