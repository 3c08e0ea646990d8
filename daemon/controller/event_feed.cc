#include "daemon/controller/event_feed.h"

#include "lib/base/os/clock.h"

namespace rankd {
namespace {

constexpr size_t kEventsAtOnce = 256;
constexpr size_t kMostUnsentEventBytes = 1 << 20;
constexpr std::chrono::milliseconds kSlowCallerGap(20);

}  // namespace

EventFeed::EventFeed(Loop& loop, Store& store, RpcStream& stream, uint64_t offset, uint64_t kept,
                     std::function<void(const Error&)> on_failure)
    : store_(store),
      stream_(stream),
      next_(offset),
      kept_(kept),
      timer_(loop, [this, on_failure = std::move(on_failure)] {
        if (const Result<> sent = send_some(); !sent) on_failure(sent.error());
      }) {
  wake();
}

Result<> EventFeed::send_some() {
  if (stream_.unsent_bytes(0) > kMostUnsentEventBytes) {
    timer_.start(kSlowCallerGap);
    return {};
  }
  const uint64_t last = RANKD_TRY(store_.last_cluster_event());
  if (next_ == 0) {
    v1::ClusterEvent begun;
    begun.set_offset(last);
    begun.set_time_ns(wall_ns());
    begun.set_begun(true);
    stream_.send(begun);
    next_ = last + 1;
  }
  if (next_ == last + 1) return {};
  std::vector<v1::ClusterEvent> events;
  if (next_ <= last && last - next_ < kept_)
    events = RANKD_TRY(store_.list_cluster_events(next_, kEventsAtOnce));
  if (events.empty() || events.front().offset() != next_) {
    return fail_as(
        ErrorKind::kExpired,
        "offset {} {}, and the newest is {}; watch from offset 0, and list the cluster again",
        next_, next_ > last ? "is not from this store" : "has expired", last);
  }
  for (const v1::ClusterEvent& event : events) stream_.send(event);
  next_ = events.back().offset() + 1;
  if (next_ <= last) timer_.start(std::chrono::milliseconds(1));
  return {};
}

}  // namespace rankd
