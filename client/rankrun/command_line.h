// Reads the command line of rankrun, or of a launcher that it replaces, and the files that it
// names.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/os/environment.h"
#include "lib/report/document.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

struct ReportRequest {
  // What stdout is, in place of the ranks' plain output.
  std::optional<DocumentFormat> document;
  // Empty for none.
  std::string file;
};

struct Invocation {
  enum class Action { kRun, kDryRun, kHelp, kHelpAll, kVersion };

  Action action = Action::kRun;
  // All but the process's own state: the directory, umask, limits and streams.terminal. Its rank
  // lists have yet to be checked against the job's size. Empty for help and version.
  v1::JobSpec spec;
  // Only in a dry run.
  std::string topology_file;
  bool standalone = false;
  // The command that reaches another host. Empty for the default.
  std::vector<std::string> rsh;
  bool report_bindings = false;
  bool display_map = false;
  ExitReport exit_report = ExitReport::kAuto;
  ReportRequest reports;
  LineStyle lines;
};

// `args` starts with the program's name, by which mpiexec.hydra has the intel dialect.
Result<Invocation> parse_command_line(std::span<const std::string> args,
                                      const Environment& environment);

// The reports that a refused command line asks for, as far as it can be read.
ReportRequest requested_reports(std::span<const std::string> args);

}  // namespace rankd
