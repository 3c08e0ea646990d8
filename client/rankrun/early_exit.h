// How rankrun prints messages and exits when no session, and so no display, exists.
#pragma once

#include <string>

#include "lib/cli/options/invocation.h"

namespace rankd {

// Writes "rankrun: <message>" to stderr at once.
void say_now(const std::string& message);

// Writes the result's message to stderr, and each report that was asked for. Returns the exit code.
int end_without_job(const ReportRequest& reports, const v1::JobResult& result);
// Like end_without_job(), for a launch that is refused with `error`.
int refuse(const ReportRequest& reports, const Error& error);

}  // namespace rankd
