#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/base/os/deadline.h"
#include "lib/launch/personal/notify_socket.h"

namespace rankd {

// The rankd that a tether runs, which is started again whenever it is killed. The tether becomes a
// subreaper, so the shepherds and ranks of a dead rankd stay below it. Only its loop may call it.
class TetheredDaemon {
 public:
  struct Callbacks {
    // rankd has registered with the controller. Called again after a restart or a new link.
    std::function<void()> on_ready;
    // rankd cannot be kept running.
    std::function<void(const Error&)> on_failure;
    // Whether a child of this process belongs to other code, and is to be neither reaped nor
    // killed.
    std::function<bool(pid_t)> is_foreign;
  };

  TetheredDaemon(Loop& loop, Callbacks callbacks) : loop_(loop), callbacks_(std::move(callbacks)) {}
  TetheredDaemon(const TetheredDaemon&) = delete;

  Result<> start(std::string config_path, Environment environment);
  // Kills rankd and every process that it has ever started, and waits for them to end.
  void kill_all();

 private:
  Result<> spawn_daemon();
  std::vector<pid_t> own_children() const;
  void reap_children();
  Result<> restart(int status);

  Loop& loop_;
  Callbacks callbacks_;
  std::string config_path_;
  Environment environment_;
  NotifySocket notify_;
  std::optional<FdWatch> notify_watch_;
  std::optional<SignalWatch> child_watch_;
  pid_t pid_ = 0;
  // A rankd that ends before this deadline counts towards `quick_restarts_`.
  Deadline settling_{0};
  int quick_restarts_ = 0;
};

}  // namespace rankd
