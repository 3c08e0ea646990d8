#include "lib/launch/personal/tethered_daemon.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {
namespace {

constexpr int kMostQuickRestarts = 10;
constexpr int64_t kSettlingMs = 1'000;
constexpr int64_t kNodeKillLimitMs = 10'000;

}  // namespace

Result<> TetheredDaemon::start(std::string config_path, Environment environment) {
  config_path_ = std::move(config_path);
  environment_ = std::move(environment);
  environment_.set(kTetherVariable, std::to_string(getpid()));
  notify_ = RANKD_TRY(NotifySocket::open());
  notify_.advertise_in(environment_);
  notify_watch_.emplace(loop_, notify_.fd(), [this] {
    while (const std::optional<pid_t> ready = notify_.next_ready()) {
      if (*ready == pid_) callbacks_.on_ready();
    }
  });
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return fail_errno("cannot watch processes");
  child_watch_.emplace(loop_, SIGCHLD, [this] { reap_children(); });
  return spawn_daemon();
}

Result<> TetheredDaemon::spawn_daemon() {
  const std::string program = sibling_program("rankd");
  pid_ = RANKD_TRY(spawn({.paths = {program},
                          .argv = {program, "--config", config_path_},
                          .environment = environment_.entries(),
                          .fds = {-1, STDERR_FILENO, STDERR_FILENO},
                          .dies_with_parent = true}))
             .pid;
  settling_ = Deadline(kSettlingMs);
  return {};
}

std::vector<pid_t> TetheredDaemon::own_children() const {
  std::vector<pid_t> children = list_processes();
  std::erase_if(children, [this](pid_t pid) {
    return read_process_state(pid).value_or(ProcessState()).parent != getpid() ||
           callbacks_.is_foreign(pid);
  });
  return children;
}

void TetheredDaemon::reap_children() {
  std::optional<int> daemon_status;
  for (const pid_t child : own_children()) {
    int status = 0;
    if (waitpid(child, &status, WNOHANG) == pid_) daemon_status = status;
  }
  if (!daemon_status) return;
  if (const Result<> restarted = restart(*daemon_status); !restarted)
    callbacks_.on_failure(restarted.error());
}

Result<> TetheredDaemon::restart(int status) {
  quick_restarts_ = settling_.remaining_ms() > 0 ? quick_restarts_ + 1 : 0;
  // A rankd that exits with an error has logged the reason, and would only fail again.
  const bool has_failed = WIFEXITED(status) && WEXITSTATUS(status) != 0;
  if (has_failed || quick_restarts_ >= kMostQuickRestarts) return fail("rankd does not stay up");
  return spawn_daemon();
}

// When a child dies, its own children become ours, so each descendant is killed in its turn.
void TetheredDaemon::kill_all() {
  child_watch_.reset();
  for (Deadline deadline(kNodeKillLimitMs);;) {
    const std::vector<pid_t> children = own_children();
    for (const pid_t child : children) kill(child, SIGKILL);
    if (children.empty() || !deadline.back_off()) return;
    for (const pid_t child : children) waitpid(child, nullptr, WNOHANG);
  }
}

}  // namespace rankd
