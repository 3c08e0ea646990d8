#include "client/rankrun/preparation.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <utility>

#include "client/rankrun/early_exit.h"
#include "lib/base/core/time.h"
#include "lib/base/os/files.h"
#include "lib/base/os/memory.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/base/os/surroundings.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/job/window.h"
#include "lib/report/report_file.h"
#include "lib/report/wording.h"
#include "lib/session/attempt/preload_files.h"

namespace rankd {
namespace {

bool input_is_null() {
  struct stat status{};
  return fstat(STDIN_FILENO, &status) == 0 && S_ISCHR(status.st_mode) &&
         status.st_rdev == makedev(1, 3);
}

// What ranks inherit from this process.
Result<> add_process_state(Invocation& run) {
  v1::JobSpec& spec = run.spec;
  // Unlike getcwd(), this keeps symbolic links in the path, as they may resolve differently on
  // another node.
  const std::unique_ptr<char, decltype(&free)> directory(get_current_dir_name(), free);
  if (!directory) return fail_errno("cannot find the working directory");
  spec.set_directory(directory.get());
  const mode_t own_umask = umask(0);
  umask(own_umask);
  if (!spec.has_umask()) spec.set_umask(own_umask);
  for (const auto& [name, resource] : inherited_limits()) {
    if (run.limits && std::ranges::count(*run.limits, name) == 0) continue;
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    v1::ResourceLimit& entry = *spec.add_limits();
    entry.set_name(std::string(name));
    entry.set_soft(limit.rlim_cur);
  }
  v1::Streams& streams = *spec.mutable_streams();
  if (!spec.detached() && !run.reports.document && isatty(STDOUT_FILENO) != 0)
    streams.set_terminal(true);
  if (streams.has_pty()) {
    *streams.mutable_pty() = to_message(window_of(STDIN_FILENO));
  } else if (streams.stdin_ranks() == "0" && input_is_null()) {
    // Rank 0 can open /dev/null itself. Any other list must still be checked.
    streams.clear_stdin_ranks();
  }
  return {};
}

// As Open MPI's --report-pid has it, "-" is stdout and "+" is stderr.
Result<> report_pid(const std::string& file) {
  if (file.empty()) return {};
  const std::string line = fmt::format("{}\n", getpid());
  if (file != "-" && file != "+") return write_file(file, line);
  write_all(file == "-" ? STDOUT_FILENO : STDERR_FILENO, line);
  return {};
}

}  // namespace

void add_ignored_signals(v1::JobSpec& spec) {
  // Hydra has handlers for these, so its ranks get their default actions.
  constexpr std::array kHandled{SIGINT,  SIGQUIT, SIGUSR1, SIGPIPE,
                                SIGALRM, SIGTERM, SIGCHLD, SIGTSTP};
  for (int signal = 1; signal <= SIGSYS; ++signal) {
    if (std::ranges::count(kHandled, signal) == 0 && is_signal_ignored(signal))
      spec.mutable_startup()->add_ignored_signals(signal);
  }
}

void use_temporary_root(const std::string& folder) {
  // Open MPI makes the folder too. If it cannot be made, the usual ones serve.
  std::ignore = make_directories(folder);
  std::error_code error;
  setenv(kTemporaryRootVariable, std::filesystem::absolute(folder, error).c_str(), 1);
}

Result<> prepare_warning(Invocation& run, const Environment& environment, bool has_cluster) {
  if (run.spec.ending().warn_signal() == 0 || run.is_dry_run()) return {};
  v1::Ending& ending = *run.spec.mutable_ending();
  if (const std::optional<int64_t> end = read_allocation_end(environment)) {
    const int64_t left = std::max<int64_t>(*end - time(nullptr), 0);
    if (std::cmp_less_equal(left * 1000, ending.warn_before_ms()))
      return fail("the allocation ends in {} s, so the time for --warn-signal has passed", left);
    ending.set_scheduler_end_ns(*end * kSecond);
  } else if (ending.timeout_ms() == 0 && !has_cluster) {
    return fail(
        "--warn-signal knows of no time limit; give --timeout. Of the schedulers, only Slurm and "
        "Flux tell theirs");
  }
  return {};
}

Result<std::unique_ptr<PreparedSweep>> prepare_run(Invocation& run) {
  RANKD_TRY(add_process_state(run));
  raise_open_file_limit();
  keep_freed_memory();
  run.preload_files = RANKD_TRY(find_preload_files(run.preload, run.spec));
  std::unique_ptr<PreparedSweep> sweep;
  if (run.spec.has_task()) sweep = RANKD_TRY(PreparedSweep::prepare(run));
  if (const size_t damaged = sweep && sweep->journal ? sweep->journal->damaged_records() : 0;
      damaged > 0 && run.notices != Notices::kNone) {
    say_now(fmt::format("passing over {} of {}", counted(damaged, "damaged record"),
                        run.sweep.journal));
  }
  if (run.is_dry_run()) return sweep;
  run.spec.set_measure_gpus(run.shows_usage || is_html_report(run.reports.file));
  RANKD_TRY(report_pid(run.pid_file));
  return sweep;
}

}  // namespace rankd
