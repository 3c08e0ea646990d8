// What ranks use, each with all of its children, from /proc.
#pragma once

#include <cstdint>
#include <map>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/inspect/process_tree.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

struct UsageReading {
  int64_t time_ns = 0;
  // Without the rank's number, its place and the shares.
  v1::RankUsage usage;
  // The threads that run, or wait for a CPU.
  uint32_t ready_threads = 0;
};

UsageReading read_usage(const ProcessTree& tree, pid_t rank);

// The later usage, with the shares of the time between the two.
v1::RankUsage usage_between(const UsageReading& earlier, const UsageReading& later);

// Finds the most threads that each rank keeps ready to run. A count must hold for two looks, so a
// library's helper that wakes for a moment is left out. The looks get rarer as the job goes on.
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
