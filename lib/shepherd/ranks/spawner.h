#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <vector>

#include "lib/base/loop/worker.h"
#include "lib/base/os/spawn.h"

namespace rankd {

// Owns threads that start ranks in parallel, since each start waits for its child's exec. The
// Spawner must outlive the ranks: the kernel kills a rank when the thread that started it ends.
// Only one thread may call start().
class Spawner {
 public:
  struct Attempt {
    int64_t time_ns = 0;
    Result<Child> child;
  };

  explicit Spawner(uint32_t rank_count);

  // `streams` become the child's first descriptors, and are then closed here.
  std::future<Attempt> start(SpawnRequest request, std::vector<Fd> streams);

 private:
  // With no workers, the caller's own thread starts the ranks.
  std::deque<Worker> workers_;
  size_t started_ = 0;
};

}  // namespace rankd
