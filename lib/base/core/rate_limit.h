#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/core/time.h"

namespace rankd {

// Limits how often a task runs, where any node can make it necessary and its cost grows with the
// number of nodes. Runs are 0.1 s apart for each 1,000 nodes, and one run serves all who wanted it
// meanwhile. After a quiet time, the task is due at once.
class RateLimit {
 public:
  void want() { wanted_ = true; }
  bool is_wanted() const { return wanted_; }
  // When the task should run, or kNever if nobody wants it.
  int64_t due_ns() const { return wanted_ ? next_ns_ : kNever; }

  void wait_until(int64_t time_ns) { next_ns_ = time_ns; }

  static int64_t gap_ns(size_t nodes) { return (static_cast<int64_t>(nodes) - 1) * kGapPerNode; }

  // Records that the task has run, which starts the next gap. The owner may run it before it is
  // due.
  void done(int64_t now_ns, size_t nodes) {
    wanted_ = false;
    next_ns_ = now_ns + gap_ns(nodes);
  }

 private:
  static constexpr int64_t kGapPerNode = kMillisecond / 10;

  bool wanted_ = false;
  int64_t next_ns_ = 0;
};

}  // namespace rankd
