// Parses the command line of rankrun, or of a launcher that rankrun imitates, and the files that
// the command line names.
#pragma once

#include <span>
#include <string>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/cli/options/launcher_profile.h"

namespace rankd {

// `args` starts with the program's name. `environment` has the caller's variables.
Result<Invocation> parse_command_line(std::span<const std::string> args,
                                      const Environment& environment,
                                      const LauncherProfile& profile = kRankrunProfile);

// Finds the reports that a rejected command line asks for, as far as it can be parsed, so that the
// rejection can be reported in that form.
ReportRequest requested_reports(std::span<const std::string> args,
                                const LauncherProfile& profile = kRankrunProfile);

}  // namespace rankd
