// Reads from /proc what each rank uses, together with all of its children.
#pragma once

#include <cstdint>
#include <map>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/inspect/process_tree.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// One rank's totals at one moment.
struct UsageReading {
  int64_t time_ns = 0;
  // The rank's number, its place and the rates are not filled in.
  v1::RankUsage usage;
  // The threads that run, or wait for a CPU.
  uint32_t ready_threads = 0;
};

UsageReading read_usage(const ProcessTree& tree, pid_t rank);

// The usage of `later`, with the rates over the time between the two readings filled in.
v1::RankUsage usage_between(const UsageReading& earlier, const UsageReading& later);

// Polls for the most threads that each rank keeps runnable, and reports the counts to Ranks. A
// count must hold for two polls, so a library's helper thread that wakes for a moment is left out.
// Polls become rarer as the job goes on. Use it only on the loop's thread.
class BusyThreadWatch {
 public:
  BusyThreadWatch(Loop& loop, Ranks& ranks);

 private:
  void look();

  Ranks& ranks_;
  std::map<uint32_t, uint32_t> last_counts_;
  std::chrono::milliseconds gap_{100};
  Timer timer_;
};

}  // namespace rankd
