#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// Owns all of the shepherd's use of ptrace. The tracer must be the shepherd and not rankd-unwind,
// because Yama lets only an ancestor trace a program below a wrapper script.
//
// No call blocks: a thread's stop arrives later, through handle_status(). A stopped thread that is
// not held is resumed at once, with the signal that it was about to get. Use it only on the loop's
// thread.
class Tracer {
 public:
  struct Callbacks {
    // A watched thread has stopped with a signal of which it will die, such as SIGSEGV. The callee
    // may hold the thread.
    std::function<void(pid_t thread, int signal)> on_crash;
    // A watched thread has forked, or has replaced its process's program.
    // `child` is the process that a fork has made, and 0 for an exec.
    std::function<void(pid_t thread, pid_t child)> on_new_program;
  };

  explicit Tracer(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // Watches a process, and every thread and process that it starts, for a crash.
  void watch(pid_t pid);
  // Detaches from a thread, so that a debugger can attach to it.
  void stop_watching(pid_t thread);

  // Asks a thread to stop and stay stopped until release(). A failure says why the thread cannot be
  // traced.
  Result<> hold(pid_t thread);
  void release(pid_t thread);
  // Whether a thread that is held has neither stopped nor ended.
  bool is_awaited(pid_t thread) const;
  // The thread's NT_PRSTATUS registers, or nothing if it has not stopped.
  static std::optional<std::string> read_registers(pid_t thread);

  // Handles the wait status of any process or thread.
  void handle_status(pid_t thread, int status);

 private:
  struct Tracee {
    // True by default, because a thread that first appears through a wait status was started by a
    // watched thread.
    bool is_watched = true;
    int holds = 0;
    bool is_stopped = false;
    // The thread was stopped by a signal such as SIGSTOP, and must stay stopped.
    bool is_suspended = false;
    int signal = 0;
  };

  void resume_unless_held(pid_t thread);

  Callbacks callbacks_;
  std::map<pid_t, Tracee> tracees_;
};

}  // namespace rankd
