#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "lib/base/loop/loop.h"

namespace rankd {

// Measures for how long this node's ranks have written nothing, and says when that passes the job's
// limit, and when it no longer does. It counts its own ticks, so a time in which the whole node was
// suspended does not count.
class IdleWatch {
 public:
  enum class Excuse {
    kNone,
    // Every rank is stopped, but the job was not told to suspend them. That is either a pause made
    // by hand or a hang, so the time counts more slowly.
    kDoubtful,
    // The ranks could not write if they wanted to, for a reason that their user knows.
    kFull,
  };

  struct Callbacks {
    std::function<uint64_t()> bytes_written;
    std::function<Excuse()> find_excuse;
    std::function<void(bool idle)> tell_controller;
  };

  IdleWatch(Loop& loop, std::chrono::milliseconds limit, Callbacks callbacks);

  // The controller forgets what it was told when a link breaks.
  void controller_lost() { told_.reset(); }

 private:
  void tick();

  std::chrono::milliseconds limit_;
  std::chrono::milliseconds gap_;
  Callbacks callbacks_;
  uint64_t bytes_ = 0;
  std::chrono::milliseconds silence_{};
  std::optional<bool> told_ = false;
  Timer timer_;
};

}  // namespace rankd
