// The event loop, and the timers, descriptors and signals that it can wait for. Everything here
// must be used on the loop's thread, except Loop::post(). A timer or watch may be destroyed from
// inside its own callback.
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

// Owns a libuv loop. Each process has one Loop, and only the loop's thread touches the process's
// state.
class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  ~Loop();

  // Runs callbacks until one of them calls stop().
  void run();
  void stop();

  // Runs `task` on the loop's thread, after the current callback. Tasks run in the order posted.
  // Any thread may call this.
  void post(Task task);
  // Runs `task` once no other posted task is left, including tasks posted in the meantime. A second
  // call replaces a task that has not run yet.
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

// A libuv handle and its callback. Both are freed only after libuv has finished closing the handle.
struct LoopHandle;
struct CloseLoopHandle {
  void operator()(LoopHandle* handle) const;
};

// Calls `on_time` on the loop's thread, once or periodically. Destroying the timer cancels it.
class Timer {
 public:
  Timer(Loop& loop, Task on_time);

  // Calls back once after `delay`, which is at least 1 ms. A running timer starts over.
  void start(std::chrono::milliseconds delay);
  void start_unless_running(std::chrono::milliseconds delay);
  void repeat(std::chrono::milliseconds period);
  void stop();

 private:
  std::unique_ptr<LoopHandle, CloseLoopHandle> handle_;
};

// Owns a descriptor, makes it non-blocking, and calls `on_ready` for as long as it is ready. A new
// watch waits for the descriptor to be readable. An error or a hang-up counts as ready.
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
