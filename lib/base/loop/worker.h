#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/base/loop/loop.h"

namespace rankd {

// A thread that runs tasks in order, for calls that would block a loop. It takes no signals.
// Destroying it waits for the task that it is in, and drops the rest.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;

  // Queues a task. Only one thread may call this. The worker's thread starts with the first task.
  void post(Task task);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

// Runs `task` on a new thread, for a call that may never return and must hold up no other. Nothing
// waits for it, so the task must own what it uses, or refer to what lasts until the process exits.
// It takes no signals. If no thread can be had, the task runs here.
void run_on_own_thread(Task task);

}  // namespace rankd
