#include "lib/shepherd/wireup/served_fetches.h"

#include <algorithm>
#include <utility>

namespace rankd {

void ServedFetches::serve(Rank rank, const wire::AwaitedKey& awaited, Exchange::FetchDone done) {
  const int64_t now_ns = callbacks_.clock();
  const auto fetch = std::make_shared<Fetch>(rank, awaited.key(), std::move(done));
  if (awaited.timeout_s() > 0) fetch->timeout_ns = now_ns + awaited.timeout_s() * kSecond;
  if (finished_.contains(rank)) fetch->give_up_ns = now_ns + kWaitAfterEnd;
  open_.push_back(fetch);
  schedule(*fetch);
  read(fetch);
}

void ServedFetches::read(const std::shared_ptr<Fetch>& fetch) {
  fetch->next_read_ns = kNever;
  // Check before asking, because the rank may commit and finish after the server has made its
  // answer.
  const bool is_last = finished_.contains(fetch->rank);
  callbacks_.read_data(fetch->rank, [this, fetch, is_last](int status, std::string data) {
    const bool lacks_key = !fetch->key.empty() && (status == 0 || status == kFetchNotFound) &&
                           !data.contains(fetch->key + '\0');
    if (is_last || !lacks_key) {
      finish(fetch, status, std::move(data));
      return;
    }
    fetch->next_read_ns = callbacks_.clock() + fetch->read_pauses.next().count() * kMillisecond;
    schedule(*fetch);
  });
}

void ServedFetches::finish(const std::shared_ptr<Fetch>& fetch, int status, std::string data) {
  if (!fetch->done) return;
  open_.erase(std::ranges::find(open_, fetch));
  std::exchange(fetch->done, nullptr)(status, std::move(data));
}

void ServedFetches::schedule(const Fetch& fetch) const {
  callbacks_.wake_by(std::min({fetch.timeout_ns, fetch.give_up_ns, fetch.next_read_ns}));
}

void ServedFetches::rank_finished(Rank rank) {
  finished_.insert(rank);
  for (const std::shared_ptr<Fetch>& fetch : open_) {
    if (fetch->rank != rank) continue;
    fetch->give_up_ns = callbacks_.clock() + kWaitAfterEnd;
    schedule(*fetch);
  }
}

void ServedFetches::tick() {
  const int64_t now_ns = callbacks_.clock();
  for (const std::shared_ptr<Fetch>& fetch : std::list(open_)) {
    if (fetch->timeout_ns <= now_ns) {
      finish(fetch, kFetchTimedOut, {});
    } else if (fetch->give_up_ns <= now_ns) {
      finish(fetch, kFetchUnreachable, {});
    } else {
      if (fetch->next_read_ns <= now_ns) read(fetch);
      if (fetch->done) schedule(*fetch);
    }
  }
}

}  // namespace rankd
