#include "lib/node/routing/spool_service.h"

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/model/job/refusal.h"
#include "lib/node/routing/spool.h"

namespace rankd {
namespace {

constexpr size_t kMostReadsPerJob = 1024;
constexpr size_t kMostAwaited = 1024;
constexpr int64_t kLongestAwait = 10 * kSecond;
constexpr std::chrono::milliseconds kAwaitGap(25);

wire::FromNode spool_answer(uint64_t ticket, Result<v1::ReadOutputResponse> output) {
  wire::FromNode answer;
  answer.mutable_spool()->set_client(ticket);
  wire::Reply& reply = *answer.mutable_spool()->mutable_reply();
  if (output) {
    *reply.mutable_read_output() = *std::move(output);
  } else {
    reply = make_refusal(output.error());
  }
  return answer;
}

}  // namespace

SpoolService::SpoolService(Loop& loop, std::string folder, Send send,
                           SpoolQuota::Callbacks enforcement)
    : loop_(loop),
      folder_(std::move(folder)),
      send_(std::move(send)),
      quota_(loop, worker_, folder_, std::move(enforcement)),
      removal_timer_(loop, [this] { remove_old(); }),
      await_timer_(loop, [this] { check_awaited(); }) {
  removal_timer_.repeat(std::chrono::hours(1));
}

void SpoolService::configure(int64_t days_kept, const SpoolQuota::Limits& limits) {
  days_kept_ = days_kept;
  quota_.set_limits(limits);
  remove_old();
}

void SpoolService::remove_old() {
  worker_.post([this, days = days_kept_] { remove_old_spools(folder_, days); });
  quota_.recount();
}

void SpoolService::remove(const wire::ReadSpool& request) {
  // The controller ends a job without its node when that has been down.
  if (quota_.is_watched(request.name_space())) {
    const Failure busy = fail_as(ErrorKind::kUnavailable, "the job's processes have not all ended");
    send_(spool_answer(request.ticket(), busy), nullptr);
    return;
  }
  worker_.post([this, link = links_closed_, request] {
    loop_.post([this, link, ticket = request.ticket(),
                removed = remove_spool(folder_, request.name_space())] {
      if (removed) quota_.note_removed(*removed);
      if (link != links_closed_) return;
      wire::FromNode answer = spool_answer(ticket, {});
      wire::Reply& reply = *answer.mutable_spool()->mutable_reply();
      reply.mutable_remove_output();
      if (!removed) reply = make_refusal(removed.error());
      send_(answer, nullptr);
    });
  });
}

void SpoolService::check_awaited() {
  const int64_t now_ns = monotonic_ns();
  for (auto& entry : std::exchange(awaited_, {})) {
    if (entry.second > now_ns && awaited_.size() < kMostAwaited &&
        !is_worth_reading(folder_, entry.first)) {
      awaited_.push_back(std::move(entry));
    } else {
      send_(spool_answer(entry.first.ticket(), {}), nullptr);
    }
  }
  if (!awaited_.empty()) await_timer_.start(kAwaitGap);
}

void SpoolService::handle_request(const wire::ReadSpool& request) {
  if (request.remove()) {
    remove(request);
    return;
  }
  if (request.await()) {
    awaited_.emplace_back(request, monotonic_ns() + kLongestAwait);
    await_timer_.start_unless_running(kAwaitGap);
    return;
  }
  std::deque<wire::ReadSpool>& queue = waiting_[request.name_space()];
  if (queue.size() >= kMostReadsPerJob) {
    const Failure full = fail_as(ErrorKind::kUnavailable, "too many are reading this job's output");
    send_(spool_answer(request.ticket(), full), nullptr);
    return;
  }
  queue.push_back(request);
  if (!busy_) read_next();
}

void SpoolService::link_closed() {
  waiting_.clear();
  awaited_.clear();
  busy_ = false;
  ++links_closed_;
}

void SpoolService::read_next() {
  busy_ = !waiting_.empty();
  if (!busy_) return;
  auto turn = waiting_.upper_bound(last_served_);
  if (turn == waiting_.end()) turn = waiting_.begin();
  last_served_ = turn->first;
  worker_.post([this, link = links_closed_, request = std::move(turn->second.front())] {
    loop_.post([this, link, answer = spool_answer(request.ticket(), read_spool(folder_, request))] {
      if (link == links_closed_) send_(answer, [this] { read_next(); });
    });
  });
  turn->second.pop_front();
  if (turn->second.empty()) waiting_.erase(turn);
}

}  // namespace rankd
