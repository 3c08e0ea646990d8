// Watching and signalling a process, also on kernels before 5.3, which have no pidfds.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <utility>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Whether the kernel's pidfds can be used. It is false on an old kernel, and in a sandbox that
// refuses the calls.
bool has_pidfds();

// Owns a descriptor that becomes readable when a process ends. Unlike a pid, the descriptor can
// never come to mean a later process.
//
// On a kernel without pidfds the descriptor is a socket, which a watcher thread shuts down when the
// process has ended. The thread notices a child's end at once, and another process's within 0.1 s.
class Pidfd {
 public:
  Pidfd() = default;

  // Watches a child that has not been reaped. `from_clone` is the descriptor that CLONE_PIDFD
  // returned, if the kernel has pidfds.
  static Result<Pidfd> of_child(pid_t pid, Fd from_clone);
  // Watches any process. `start_ticks` comes from read_process_state(), and guards against a reused
  // pid. Fails if that process is gone.
  static Result<Pidfd> open(pid_t pid, uint64_t start_ticks);

  int get() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }
  // Gives the descriptor away, for an event loop to watch. No signal can be sent after this.
  Fd release_fd() { return std::move(fd_); }

 private:
  friend bool signal_pidfd(const Pidfd& pidfd, int signal);

  Pidfd(Fd fd, pid_t pid, uint64_t start_ticks)
      : fd_(std::move(fd)), pid_(pid), start_ticks_(start_ticks) {}

  Fd fd_;
  pid_t pid_ = 0;
  uint64_t start_ticks_ = 0;
};

// Sends a signal. Returns false if the process has been reaped, or the caller may not signal it.
bool signal_pidfd(const Pidfd& pidfd, int signal);

}  // namespace rankd
