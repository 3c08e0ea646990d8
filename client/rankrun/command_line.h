// Reads the command line of rankrun, or of a launcher that it replaces, and the files that it
// names.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/rankrun/output_files.h"
#include "client/rankrun/preload_files.h"
#include "client/rankrun/stand_in.h"
#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/model/formats/login.h"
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

struct SweepRequest {
  // One of these two is set, and so is the spec's `task`. The file "-" is stdin.
  std::string item_file;
  std::string array;
  // 0 is as many as fit.
  uint32_t max_parallel = 0;
  bool fail_fast = false;
  std::string journal;
  // The journal's successes count although the work has changed.
  bool accepts_changes = false;
};

struct Invocation {
  enum class Action { kRun, kDryRun, kHelp, kHelpAll, kVersion };

  Action action = Action::kRun;
  StandIn stand_in = StandIn::kNone;
  // All but what comes from this process's own state, such as the directory and the limits. Its
  // rank lists have yet to be checked against the job's size. Empty for help and version.
  v1::JobSpec spec;
  // NAME=VALUE for each variable that an option sets or names.
  std::vector<std::string> chosen_variables;
  // Only in a dry run.
  std::string topology_file;
  bool standalone = false;
  // 0 for none. One from the environment counts only where there is a cluster.
  uint64_t allocation = 0;
  bool insists_on_allocation = false;
  // An option, as it was spelled, that only a cluster can honour.
  std::string needs_cluster;
  bool verbose = false;
  // The command that reaches another host, as choose_starter() gives it.
  std::vector<std::string> rsh;
  Logins logins;
  // The names of the resource limits that the ranks are to get from us. Without it, all.
  std::optional<std::vector<std::string>> limits;
  // Where to write our pid, if anywhere.
  std::string pid_file;
  bool report_bindings = false;
  bool display_map = false;
  bool shows_usage = false;
  ExitReport exit_report = ExitReport::kAuto;
  ReportRequest reports;
  LineStyle lines;
  OutputFileRequest files;
  SweepRequest sweep;
  uint32_t retries = 0;
  PreloadRequest preload;
  // launch() finds these.
  FileList preload_files;
};

// `args` starts with the program's name, by which mpiexec.hydra has the intel dialect.
Result<Invocation> parse_command_line(std::span<const std::string> args,
                                      const Environment& environment,
                                      StandIn stand_in = StandIn::kNone);

// The reports that a refused command line asks for, as far as it can be read.
ReportRequest requested_reports(std::span<const std::string> args,
                                StandIn stand_in = StandIn::kNone);

}  // namespace rankd
