#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "lib/channel/exchange.h"
#include "lib/loop/loop.h"

namespace rankd {

// Other nodes' requests for a local rank's data. The PMIx server holds one until the rank commits
// its data, and so for ever if the rank ends without. Such a request is failed after a few seconds.
class ServedFetches {
 public:
  ServedFetches(Loop& loop, std::function<bool(Rank)> has_ended)
      : has_ended_(std::move(has_ended)), timer_(loop, [this] { fail_hopeless(); }) {}

  // Gives the callback for the server. `done` is called once.
  Exchange::FetchDone add(Rank rank, Exchange::FetchDone done) {
    const auto fetch = open_.emplace_back(std::make_shared<Fetch>(rank, std::move(done)));
    timer_.start_unless_running(kGap);
    return [fetch](int status, std::string data) {
      if (fetch->done) std::exchange(fetch->done, nullptr)(status, std::move(data));
    };
  }

 private:
  static constexpr std::chrono::seconds kGap{1};
  // The server needs only a moment to find data that an ended rank did commit.
  static constexpr int kLooksAfterEnd = 5;

  struct Fetch {
    Rank rank;
    Exchange::FetchDone done;
    int looks = 0;
  };

  void fail_hopeless() {
    for (const std::shared_ptr<Fetch>& fetch : open_) {
      if (!fetch->done || !has_ended_(fetch->rank) || ++fetch->looks < kLooksAfterEnd) continue;
      std::exchange(fetch->done, nullptr)(kFetchUnreachable, {});
    }
    open_.remove_if([](const auto& fetch) { return !fetch->done; });
    if (!open_.empty()) timer_.start(kGap);
  }

  std::function<bool(Rank)> has_ended_;
  std::list<std::shared_ptr<Fetch>> open_;
  Timer timer_;
};

}  // namespace rankd
