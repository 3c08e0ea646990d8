#include "lib/base/os/pidfd.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>
#include <memory>

#include "lib/base/core/backoff.h"
#include "lib/base/os/files.h"
#include "lib/base/os/new_system_calls.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals_blocked.h"

namespace rankd {
namespace {

// With the default stack of several MiB, a thread for each rank would use up a job's limit on
// address space.
constexpr size_t kWatcherStackBytes = 256 << 10;

Fd open_kernel_pidfd(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

bool signal_kernel_pidfd(int pidfd, int signal) {
  return syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0) == 0;
}

bool started_at(pid_t pid, uint64_t start_ticks) {
  const std::optional<ProcessState> state = read_process_state(pid);
  return state && state->start_ticks == start_ticks;
}

// Waits for the child to end, but leaves the reaping to the child's owner.
void await_child(pid_t pid) {
  for (siginfo_t info{};;) {
    if (waitid(P_PID, pid, &info, WEXITED | WNOWAIT) != 0) {
      if (errno != EINTR) return;
    } else if (info.si_code == CLD_TRAPPED) {
      // The child's owner is tracing it, and will consume this stop in a moment.
      poll(nullptr, 0, 1);
    } else {
      return;
    }
  }
}

// An open /proc/PID/stat stays tied to its process even if the pid is reused, and reads fail once
// the process has been reaped.
bool has_ended(const Fd& stat_file) {
  std::array<char, 2048> text;
  const ssize_t size = pread(stat_file.get(), text.data(), text.size(), 0);
  if (size < 0) return errno == ESRCH;
  const std::optional<ProcessState> state = parse_process_state({text.data(), size_t(size)});
  // The first thread may be a zombie while the others still run.
  return state && (state->state == 'Z' || state->state == 'X') && state->threads <= 1;
}

// Polls for the end of a process that is not our child, as the kernel sends no notice. Gives up
// when the Pidfd closes the other end of `socket`.
void await_stranger(const Fd& stat_file, const Fd& socket) {
  pollfd abandoned{.fd = socket.get(), .events = POLLIN};
  Backoff pauses(Backoff::Pause(1), Backoff::Pause(100));
  while (!has_ended(stat_file)) {
    if (poll(&abandoned, 1, static_cast<int>(pauses.next().count())) > 0) return;
  }
}

struct Watcher {
  std::move_only_function<void(const Fd& socket)> await_end;
  Fd socket;
};

void* run_watcher(void* argument) {
  const std::unique_ptr<Watcher> watcher(static_cast<Watcher*>(argument));
  watcher->await_end(watcher->socket);
  // close() would not wake the reader while a child that is about to exec holds a copy of the
  // descriptor.
  shutdown(watcher->socket.get(), SHUT_WR);
  return nullptr;
}

// Returns a socket that becomes readable when `await_end` has returned, on a thread of its own.
Result<Fd> start_watcher(pid_t pid, std::move_only_function<void(const Fd&)> await_end) {
  FdPair sockets = RANKD_TRY(make_socket_pair());
  auto* watcher = new Watcher{std::move(await_end), std::move(sockets.write)};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, kWatcherStackBytes);
  const SignalsBlocked blocked;
  pthread_t thread;
  const int error_number = pthread_create(&thread, &attributes, run_watcher, watcher);
  pthread_attr_destroy(&attributes);
  if (error_number == 0) return std::move(sockets.read);
  delete watcher;
  return system_failure(error_number,
                        fmt::format("cannot start a thread to watch process {}", pid));
}

Result<Fd> watch_any_process(pid_t pid) {
  if (has_pidfds()) {
    Fd pidfd = open_kernel_pidfd(pid);
    if (!pidfd) return fail_errno("cannot watch process {}", pid);
    return pidfd;
  }
  Fd stat_file = RANKD_TRY(open_file(fmt::format("/proc/{}/stat", pid), O_RDONLY));
  return start_watcher(
      pid, [file = std::move(stat_file)](const Fd& socket) { await_stranger(file, socket); });
}

}  // namespace

bool has_pidfds() {
  // Test pidfd_open, since pidfds can be polled only from the kernel release that added that call.
  static const bool has_them = [] {
    const Fd own = open_kernel_pidfd(getpid());
    return own && signal_kernel_pidfd(own.get(), 0);
  }();
  return has_them;
}

Result<Pidfd> Pidfd::of_child(pid_t pid, Fd from_clone) {
  if (has_pidfds()) return Pidfd(std::move(from_clone), pid, 0);
  const std::optional<ProcessState> state = read_process_state(pid);
  if (!state) return fail_errno("cannot watch process {}", pid);
  Fd socket = RANKD_TRY(start_watcher(pid, [pid](const Fd& /*socket*/) { await_child(pid); }));
  return Pidfd(std::move(socket), pid, state->start_ticks);
}

Result<Pidfd> Pidfd::open(pid_t pid, uint64_t start_ticks) {
  Fd fd = RANKD_TRY(watch_any_process(pid));
  // Check the start time after opening, to be sure that the descriptor is not for a later process
  // with the same pid.
  if (!started_at(pid, start_ticks)) {
    return fail_as(ErrorKind::kNotFound, "process {} is gone", pid);
  }
  return Pidfd(std::move(fd), pid, start_ticks);
}

bool signal_pidfd(const Pidfd& pidfd, int signal) {
  if (!pidfd) return false;
  if (has_pidfds()) return signal_kernel_pidfd(pidfd.get(), signal);
  // The race is harmless: the pid is reused only if the kernel cycles through all pids between
  // these two calls.
  return started_at(pidfd.pid_, pidfd.start_ticks_) && kill(pidfd.pid_, signal) == 0;
}

}  // namespace rankd
