#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/core/time.h"

namespace rankd {

// Spaces out the runs of a task that any node can trigger and whose cost grows with the number of
// nodes. Runs are 0.1 s apart for each 1,000 nodes, and one run serves every request made since the
// previous run. After a quiet period the task is due at once. The class only keeps the times; its
// owner runs the task.
class RateLimit {
 public:
  void want() { wanted_ = true; }
  bool is_wanted() const { return wanted_; }
  // When the task should next run, or kNever if no run has been requested.
  int64_t due_ns() const { return wanted_ ? next_ns_ : kNever; }

  void wait_until(int64_t time_ns) { next_ns_ = time_ns; }

  static int64_t gap_ns(size_t nodes) { return (static_cast<int64_t>(nodes) - 1) * kGapPerNode; }

  // Records that the task has run, which starts the next gap. The owner may run the task before it
  // is due.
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
