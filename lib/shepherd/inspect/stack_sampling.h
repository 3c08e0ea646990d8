#pragma once

#include <optional>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/base/os/spawn.h"
#include "lib/shepherd/inspect/tracer.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// One sample of some threads' stacks. It stops the threads, has rankd-unwind read their stacks, and
// lets them run again while rankd-unwind looks up files and lines. Whatever fails, every thread is
// released and the sample ends within kNodeStacksLimit. Use it only on the loop's thread.
class StackSampling {
 public:
  struct Thread {
    // The local rank that the thread belongs to.
    uint32_t local = 0;
    // The thread's process, as first_live_thread() identifies it.
    pid_t pid = 0;
    pid_t id = 0;
    // The process is a descendant of the rank's program, such as a data loader.
    bool is_of_child = false;
    // The result, or why there is none.
    Result<v1::Stack> stack;

    bool has_ended() const { return !stack && stack.error().kind == ErrorKind::kNotFound; }
  };

  // The limit counts from `asked_ns`, on the monotonic clock. `on_done` is called from the loop,
  // and may destroy the object.
  StackSampling(Loop& loop, Tracer& tracer, std::vector<Thread> threads, bool all_frames,
                int64_t asked_ns, Task on_done);
  StackSampling(const StackSampling&) = delete;
  ~StackSampling();

  // Advances the sample. Call this after the tracer has handled new wait statuses.
  void review();
  std::vector<Thread>& threads() { return threads_; }

 private:
  void give_up_on_awaited();
  Result<> start_helper();
  void handle_reply(std::string_view frame);
  void release_all();
  void finish(const std::string& why);

  Loop& loop_;
  Tracer& tracer_;
  std::vector<Thread> threads_;
  bool all_frames_;
  // `held_` has the threads that the tracer holds, and `asked_` the threads that were sent to
  // rankd-unwind.
  std::vector<Thread*> held_;
  std::vector<Thread*> asked_;
  bool is_stopping_ = true;
  int looks_ = 0;
  int replies_ = 0;
  Child helper_;
  std::optional<Connection> link_;
  Timer look_timer_;
  Timer limit_timer_;
  Timer done_timer_;
};

}  // namespace rankd
