#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// The shepherd's use of ptrace. The shepherd must be the tracer, and not its helper, because Yama
// lets only an ancestor trace the program below a wrapper script.
//
// No call waits: a thread's stop comes later, through take(). A thread that nobody holds goes on as
// soon as it has stopped, with the signal that it was about to get. Only the loop's thread may
// call.
class Tracer {
 public:
  struct Callbacks {
    // A watched thread has stopped with a signal of which it will die, such as SIGSEGV. The callee
    // may hold the thread.
    std::function<void(pid_t thread, int signal)> on_crash;
    // A watched thread has forked, or has replaced its process's program.
    std::function<void(pid_t thread)> on_new_program;
  };

  explicit Tracer(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // Watches a process, and every thread and process that it starts, for a crash.
  void watch(pid_t pid);
  // Makes way for a debugger.
  void stop_watching(pid_t thread);

  // Asks a thread to stop, until release(). A failure says why it cannot be traced.
  Result<> hold(pid_t thread);
  void release(pid_t thread);
  // Whether a thread that is held has neither stopped nor ended.
  bool is_awaited(pid_t thread) const;
  // Its NT_PRSTATUS registers, if it has stopped.
  static std::optional<std::string> read_registers(pid_t thread);

  // Takes what waitpid() has said of any process or thread.
  void take(pid_t thread, int status);

 private:
  struct Tracee {
    // One that is not in the table yet was started by a watched one.
    bool is_watched = true;
    int holds = 0;
    bool is_stopped = false;
    // It is stopped by a signal such as SIGSTOP, and must stay so.
    bool is_suspended = false;
    int signal = 0;
  };

  void resume_unless_held(pid_t thread);

  Callbacks callbacks_;
  std::map<pid_t, Tracee> tracees_;
};

}  // namespace rankd
