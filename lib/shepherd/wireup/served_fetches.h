#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "lib/base/core/backoff.h"
#include "lib/base/core/time.h"
#include "lib/net/channel/exchange.h"

namespace rankd {

// Serves other nodes' requests for a local rank's data (a direct modex). The PMIx server answers
// such a request at the rank's first commit, so it never answers if the rank ends without a commit,
// and it does not announce later commits. This class asks the server again until the awaited key is
// there, and ends each wait that cannot succeed. Use it only on the engine's thread.
class ServedFetches {
 public:
  // How long to wait for the server after a rank's end. The server needs only a moment to find data
  // that the rank did commit.
  static constexpr int64_t kWaitAfterEnd = 5 * kSecond;

  struct Callbacks {
    std::function<int64_t()> clock;
    // Asks for tick() to be called no later than this time.
    std::function<void(int64_t time_ns)> wake_by;
    // Asks the server for the rank's data. The answer contains the keys' names as plain text, so it
    // can be searched for the awaited key.
    std::function<void(Rank, Exchange::FetchDone)> read_data;
  };

  explicit ServedFetches(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // Calls `done` once. If the rank finishes without the awaited key, `done` gets the data that
  // there is.
  void serve(Rank rank, const wire::AwaitedKey& awaited, Exchange::FetchDone done);
  // Says that the rank has finalized or ended, and so will commit no more.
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
    Backoff read_pauses{Backoff::Pause(5), Backoff::Pause(200)};
  };

  void read(const std::shared_ptr<Fetch>& fetch);
  void finish(const std::shared_ptr<Fetch>& fetch, int status, std::string data);
  void schedule(const Fetch& fetch) const;

  Callbacks callbacks_;
  RankSet finished_;
  std::list<std::shared_ptr<Fetch>> open_;
};

}  // namespace rankd
