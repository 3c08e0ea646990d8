#include "lib/service/daemon/daemon_main.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdlib>

#include "lib/base/os/files.h"

namespace rankd {

void run_daemon(const std::function<Result<>(Loop&)>& start, const std::function<void()>& stop) {
  occupy_standard_fds();
  raise_open_file_limit();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A scheduler may send these to every process of a job. They are meant for the ranks.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  // Ignoring it, as a parent may have, would hide how children end.
  std::signal(SIGCHLD, SIG_DFL);
  Loop loop;
  const SignalWatch terminate(loop, SIGTERM, [&] { loop.stop(); });
  const SignalWatch interrupt(loop, SIGINT, [&] { loop.stop(); });
  Timer watchdog(loop, notify_watchdog);
  if (const auto interval = watchdog_interval_ms()) {
    watchdog.repeat(std::chrono::milliseconds(*interval));
  }

  const Result<> started = start(loop);
  if (started) {
    loop.run();
    notify_stopping();
    if (stop) stop();
  } else {
    spdlog::error("{}", started.error().message);
  }
  spdlog::default_logger()->flush();
  std::quick_exit(started ? 0 : 1);
}

Result<Fd> lock_state_folder(const std::string& folder, mode_t mode) {
  RANKD_TRY(make_directories(folder, mode));
  Result<Fd> lock = lock_file(folder + "/lock");
  if (!lock && lock.error().kind == ErrorKind::kBusy) {
    return fail_as(ErrorKind::kBusy, "another daemon is already using the state folder {}", folder);
  }
  return lock;
}

}  // namespace rankd
