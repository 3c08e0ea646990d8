// The libuv loop that owns a process's state, and the things it can wait for. Only Loop::post may
// be called from another thread. Each watch may be destroyed from inside its own callback.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "lib/base/os/fd.h"

struct uv_loop_s;
struct uv_async_s;

namespace rankd {

using Task = std::move_only_function<void()>;

class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  ~Loop();

  // Runs callbacks until one of them calls stop().
  void run();
  void stop();

  // Runs `task` on the loop, after the present callback. Tasks keep their order.
  void post(Task task);
  // Runs `task` once no other posted task is left, including those that they post in turn. It takes
  // the place of an earlier one that still waits.
  void post_last(Task task);

  uv_loop_s* native() { return loop_.get(); }

 private:
  void run_posted();

  std::unique_ptr<uv_loop_s> loop_;
  std::unique_ptr<uv_async_s> wake_;
  std::mutex mutex_;
  std::vector<Task> posted_;
  Task last_;
};

// A libuv handle and its callback, which are freed only once libuv has let go of them.
struct LoopHandle;
struct CloseLoopHandle {
  void operator()(LoopHandle* handle) const;
};

class Timer {
 public:
  Timer(Loop& loop, Task on_time);

  // Calls back once after `delay`, or 1 ms if that is more. A timer that is running starts over.
  void start(std::chrono::milliseconds delay);
  void start_unless_running(std::chrono::milliseconds delay);
  void repeat(std::chrono::milliseconds period);
  void stop();

 private:
  std::unique_ptr<LoopHandle, CloseLoopHandle> handle_;
};

// Owns a descriptor, makes it non-blocking, and calls back while it is ready. It begins by waiting
// to read. An error or a hang-up counts as ready.
class FdWatch {
 public:
  FdWatch(Loop& loop, Fd fd, Task on_ready);
  // Borrows a descriptor, which must outlive the watch. fd() is then empty.
  FdWatch(Loop& loop, int fd, Task on_ready);

  void wait_for(bool readable, bool writable);
  const Fd& fd() const { return fd_; }

 private:
  Fd fd_;
  std::unique_ptr<LoopHandle, CloseLoopHandle> handle_;
};

// Calls back on the loop each time that the process gets the signal.
class SignalWatch {
 public:
  SignalWatch(Loop& loop, int signal, Task on_signal);

 private:
  std::unique_ptr<LoopHandle, CloseLoopHandle> handle_;
};

}  // namespace rankd
