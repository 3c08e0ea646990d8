#include "lib/shepherd/ranks/spawner.h"

#include <algorithm>

#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"

namespace rankd {
namespace {

// A thread costs about as much as it saves on this many ranks.
constexpr size_t kRanksPerThread = 4;
constexpr size_t kMostThreads = 16;

size_t count_threads(uint32_t rank_count) {
  if (rank_count < 2 * kRanksPerThread) return 0;
  const size_t cpus = read_affinity(0).value_or(CpuSet()).size();
  return std::min({rank_count / kRanksPerThread, cpus + 1, kMostThreads});
}

}  // namespace

Spawner::Spawner(uint32_t rank_count) : workers_(count_threads(rank_count)) {}

std::future<Spawner::Attempt> Spawner::start(SpawnRequest request, std::vector<Fd> streams) {
  std::packaged_task<Attempt()> task(
      [request = std::move(request), streams = std::move(streams)]() mutable {
        const std::vector<Fd> closing = std::move(streams);
        for (const Fd& stream : closing) request.fds.push_back(stream.get());
        return Attempt{monotonic_ns(), spawn(std::move(request))};
      });
  std::future<Attempt> attempt = task.get_future();
  if (workers_.empty()) {
    task();
  } else {
    workers_[started_++ % workers_.size()].post(std::move(task));
  }
  return attempt;
}

}  // namespace rankd
