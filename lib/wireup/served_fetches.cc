#include "lib/wireup/served_fetches.h"

#include <algorithm>
#include <utility>

namespace rankd {

Exchange::FetchDone ServedFetches::add(Rank rank, Exchange::FetchDone done, int64_t now_ns) {
  const int64_t deadline_ns = ended_.contains(rank) ? now_ns + kWaitAfterEnd : kNever;
  const auto fetch =
      open_.emplace_back(std::make_shared<Fetch>(rank, std::move(done), deadline_ns));
  return [this, fetch, position = std::prev(open_.end())](int status, std::string data) {
    if (!fetch->done) return;
    open_.erase(position);
    std::exchange(fetch->done, nullptr)(status, std::move(data));
  };
}

void ServedFetches::rank_ended(Rank rank, int64_t now_ns) {
  ended_.insert(rank);
  for (const std::shared_ptr<Fetch>& fetch : open_) {
    if (fetch->rank == rank) fetch->deadline_ns = now_ns + kWaitAfterEnd;
  }
}

void ServedFetches::expire(int64_t now_ns) {
  open_.remove_if([&](const std::shared_ptr<Fetch>& fetch) {
    if (fetch->deadline_ns > now_ns) return false;
    std::exchange(fetch->done, nullptr)(kFetchUnreachable, {});
    return true;
  });
}

int64_t ServedFetches::next_deadline_ns() const {
  int64_t deadline_ns = kNever;
  for (const auto& fetch : open_) deadline_ns = std::min(deadline_ns, fetch->deadline_ns);
  return deadline_ns;
}

}  // namespace rankd
