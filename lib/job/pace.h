#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/time.h"

namespace rankd {

// Spaces out a task that is wanted more often the more nodes there are, and whose cost grows with
// them too. After a quiet time it is due at once. Otherwise it waits for a gap of 0.1 s for each
// 1,000 nodes, and then serves every wish so far.
class Pace {
 public:
  void want() { wanted_ = true; }
  bool is_wanted() const { return wanted_; }
  int64_t due_ns() const { return wanted_ ? next_ns_ : kNever; }

  void wait_until(int64_t time_ns) { next_ns_ = time_ns; }

  static int64_t gap_ns(size_t nodes) { return (static_cast<int64_t>(nodes) - 1) * kGapPerNode; }

  // It may be done early.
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
