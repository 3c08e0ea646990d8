#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "lib/base/loop/loop.h"

namespace rankd {

// Measures how long this node's ranks have been silent: have written no output or, for a job
// with a progress file, have not changed that file. It tells the controller when the
// silence exceeds the job's limit, and again when the silence ends. It counts its own timer ticks,
// so time in which the whole node was suspended does not count. Use it only on the loop's thread.
class IdleWatch {
 public:
  // Whether something keeps the ranks from writing.
  enum class Pause {
    kNone,
    // Every rank is stopped, but the job was not told to suspend them. That is either a pause made
    // by hand or a hang, so the silence counts more slowly.
    kUnexplained,
    // The ranks cannot write, for a reason that their user knows, such as a debugger or a blocked
    // reader. The silence does not count.
    kExplained,
  };

  struct Callbacks {
    // A count that changes whenever the ranks make progress.
    std::function<uint64_t()> count_progress;
    std::function<Pause()> find_pause;
    std::function<void(bool idle)> tell_controller;
  };

  IdleWatch(Loop& loop, std::chrono::milliseconds limit, Callbacks callbacks);

  // The time between two looks at the ranks' progress.
  std::chrono::milliseconds gap() const { return gap_; }

  // The controller forgets the idle state when its link breaks, so the next tick reports it again.
  void controller_lost() { told_.reset(); }

 private:
  void tick();

  std::chrono::milliseconds limit_;
  std::chrono::milliseconds gap_;
  Callbacks callbacks_;
  uint64_t progress_ = 0;
  std::chrono::milliseconds silence_{};
  std::optional<bool> told_ = false;
  Timer timer_;
};

}  // namespace rankd
