// Everything that one command line of rankrun asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/model/formats/login.h"
#include "lib/net/transfer/file_list.h"
#include "lib/report/document.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

struct LauncherProfile;

// The files that rankrun itself writes the ranks' output to.
struct OutputFileRequest {
  // Patterns for their names. A stream without one has no files.
  std::string stdout_pattern;
  std::string stderr_pattern;
  // As Open MPI does, a rank that writes nothing gets empty files.
  bool made_in_advance = false;
  // What goes to a file goes to our own stdout or stderr too.
  bool also_forwarded = false;

  bool empty() const { return stdout_pattern.empty() && stderr_pattern.empty(); }
};

// What --preload-binary and --preload-files ask for.
struct PreloadRequest {
  bool programs = false;
  std::vector<std::string> paths;
  // As in v1::Preload.
  bool prefers_own_directory = false;
};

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
  enum class Action { kRun, kDryRun, kHelp, kVersion };

  bool is_dry_run() const { return action == Action::kDryRun; }

  Action action = Action::kRun;
  // The launcher that rankrun imitates, or its own profile. The parser always sets it.
  const LauncherProfile* profile = nullptr;
  // The word after --help, if there is one.
  std::string help_topic;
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

}  // namespace rankd
