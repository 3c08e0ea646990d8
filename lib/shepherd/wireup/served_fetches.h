#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "lib/base/core/time.h"
#include "lib/net/channel/exchange.h"

namespace rankd {

// Other nodes' requests for a local rank's data. The PMIx server answers one at the rank's first
// commit, and so never if the rank ends without one. It does not tell of later commits. This class
// asks it again until the awaited key is there, and ends each wait that cannot succeed.
class ServedFetches {
 public:
  // The server needs only a moment to find the data that an ended rank did commit.
  static constexpr int64_t kWaitAfterEnd = 5 * kSecond;

  struct Callbacks {
    std::function<int64_t()> clock;
    // Call tick() no later than this.
    std::function<void(int64_t time_ns)> wake_by;
    // Asks the server, whose answer holds the names of the keys as they are.
    std::function<void(Rank, Exchange::FetchDone)> read_data;
  };

  explicit ServedFetches(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // Calls `done` once. If the rank finishes without the awaited key, it gets what there is.
  void serve(Rank rank, const wire::AwaitedKey& awaited, Exchange::FetchDone done);
  // The rank has finalized or ended, and so will commit no more.
  void rank_finished(Rank rank);
  void tick();

 private:
  struct Fetch {
    Rank rank;
    std::string key;
    // Null once it has been called.
    Exchange::FetchDone done;
    int64_t timeout_ns = kNever;
    int64_t give_up_ns = kNever;
    int64_t next_read_ns = kNever;
    int64_t gap_ns = 5 * kMillisecond;
  };

  void read(const std::shared_ptr<Fetch>& fetch);
  void finish(const std::shared_ptr<Fetch>& fetch, int status, std::string data);
  void schedule(const Fetch& fetch) const;

  Callbacks callbacks_;
  RankSet finished_;
  std::list<std::shared_ptr<Fetch>> open_;
};

}  // namespace rankd
