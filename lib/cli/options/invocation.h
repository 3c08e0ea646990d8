// Everything that one command line of rankrun asks for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/client/host_access.h"
#include "lib/model/formats/login.h"
#include "lib/net/transfer/file_list.h"
#include "lib/report/document.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "lib/session/sweep/task_sizes.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

struct LauncherProfile;

// The files that rankrun itself writes the ranks' output to.
struct OutputFileRequest {
  // Patterns for the files' names. A stream without a pattern has no files.
  std::string stdout_pattern;
  std::string stderr_pattern;
  // Create the files in advance, as Open MPI does, so that a rank that writes nothing gets empty
  // files.
  bool made_in_advance = false;
  // Output that goes to a file also goes to rankrun's own stdout or stderr.
  bool also_forwarded = false;

  bool empty() const { return stdout_pattern.empty() && stderr_pattern.empty(); }
};

// What --preload-binary and --preload-files ask for.
struct PreloadRequest {
  bool programs = false;
  std::vector<std::string> paths;
  // A host that already has the files in the caller's directory runs the ranks there.
  bool prefers_own_directory = false;
};

// The machine-readable reports that the user has asked for.
struct ReportRequest {
  // If set, stdout is a document in this format instead of the ranks' plain output.
  std::optional<DocumentFormat> document;
  // The file of --report, or empty.
  std::string file;
};

// The options of a sweep.
struct SweepRequest {
  // In a sweep, exactly one of `item_file`, `table_file` and `array` is set, and the spec has an
  // empty `task`. The file "-" is stdin.
  std::string item_file;
  std::string table_file;
  std::string array;
  // The values of --task-dir and --template, or empty.
  std::string task_directory;
  std::string template_folder;
  std::vector<SizePattern> sizes;
  // The slots that the user has counted out for a host, by its name in the request. All running
  // tasks together have at most that many ranks there.
  std::map<std::string, uint32_t> slots;
  // 0 means as many tasks as fit.
  uint32_t max_parallel = 0;
  bool fail_fast = false;
  std::string journal;
  // Count the journal's successes even if the program, its options or its files have changed.
  bool accepts_changes = false;
};

// Which of rankrun's own notices are written. Errors and the exit report are not notices.
enum class Notices {
  kAll,
  // Only those that explain a wait or a failure, for output that a test harness may compare.
  kTrouble,
  kNone,
};

// The parsed command line.
struct Invocation {
  enum class Action { kRun, kDryRun, kHelp, kVersion };

  bool is_dry_run() const { return action == Action::kDryRun; }

  Action action = Action::kRun;
  // The launcher that rankrun imitates, or its own profile. The parser always sets it.
  const LauncherProfile* profile = nullptr;
  // The word after --help, if there is one.
  std::string help_topic;
  // The job, except for what it inherits from this process, such as the directory and the resource
  // limits. The ranks that options name have not yet been checked against the job's size. Empty for
  // help and version.
  v1::JobSpec spec;
  // NAME=VALUE for each variable that an option such as -x passes on. A journal sums these.
  std::vector<std::string> chosen_variables;
  // The topology to plan on. Set only in a dry run.
  std::string topology_file;
  bool standalone = false;
  // The id of the allocation to run in, or 0. An id from the environment is used only if there is a
  // cluster.
  uint64_t allocation = 0;
  // The id came from an option, so it is an error to have no cluster.
  bool insists_on_allocation = false;
  // The spelling of an option that only a cluster can honour, if one was given.
  std::string needs_cluster;
  bool verbose = false;
  Notices notices = Notices::kAll;
  // The signals that rankrun passes on to the ranks, besides those that it always does.
  std::vector<int> forwarded_signals;
  // The ranks ignore the signals that rankrun's caller has left ignored, as under Hydra.
  bool inherits_ignored_signals = false;
  // The folder for rankd's own temporary files on this host, or empty.
  std::string temporary_root;
  // The command that reaches another host, as choose_starter() gives it.
  std::vector<std::string> rsh;
  HostAccess access;
  // How long the job's own daemons wait for a silent host. 0 is the default.
  uint64_t silence_limit_ms = 0;
  // The user names of hosts that were written user@host.
  Logins logins;
  // The names of the resource limits that ranks inherit from rankrun. If unset, they inherit all.
  std::optional<std::vector<std::string>> limits;
  // Where to write rankrun's pid, if anywhere.
  std::string pid_file;
  bool report_bindings = false;
  bool display_map = false;
  // --usage: report the CPU time, memory and GPUs that the ranks have used.
  bool shows_usage = false;
  ExitReport exit_report = ExitReport::kAuto;
  ReportRequest reports;
  LineStyle lines;
  OutputFileRequest files;
  SweepRequest sweep;
  uint32_t retries = 0;
  PreloadRequest preload;
  // The parser leaves this empty. prepare_run() fills it in.
  FileList preload_files;
};

}  // namespace rankd
