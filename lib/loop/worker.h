#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/loop/loop.h"

namespace rankd {

// A thread that runs tasks in order, for calls that would block a loop. It takes no signals.
// Destroying it waits for the task that it is in, and drops the rest.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;

  // From one thread only. The first task starts the worker.
  void post(Task task);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

}  // namespace rankd
