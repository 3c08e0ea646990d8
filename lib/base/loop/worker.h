#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/base/loop/loop.h"

namespace rankd {

// Owns a thread that runs tasks in order, for calls that would block the loop. The thread has all
// signals blocked. The destructor waits for the running task and drops the queued ones.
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

// Runs `task` on a new, detached thread with all signals blocked. Use this for a call that may
// never return and must not delay other calls. The thread is never joined, so the task must own its
// data, or use only data that lives until the process exits. If no thread can be created, the task
// runs on the calling thread.
void run_on_own_thread(Task task);

}  // namespace rankd
