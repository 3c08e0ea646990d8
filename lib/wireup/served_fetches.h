#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "lib/base/time.h"
#include "lib/channel/exchange.h"

namespace rankd {

// Other nodes' requests for a local rank's data. The PMIx server holds one until the rank commits
// its data, and so for ever if the rank ends without. This class fails such a request.
class ServedFetches {
 public:
  // The server needs only a moment to find the data that an ended rank did commit.
  static constexpr int64_t kWaitAfterEnd = 5 * kSecond;

  // Returns the callback to give to the server. `done` is called once, by that or by expire().
  Exchange::FetchDone add(Rank rank, Exchange::FetchDone done, int64_t now_ns);
  void rank_ended(Rank rank, int64_t now_ns);

  void expire(int64_t now_ns);
  // When expire() has something to do.
  int64_t next_deadline_ns() const;

 private:
  struct Fetch {
    Rank rank;
    // Null once it has been called.
    Exchange::FetchDone done;
    int64_t deadline_ns = kNever;
  };

  RankSet ended_;
  std::list<std::shared_ptr<Fetch>> open_;
};

}  // namespace rankd
