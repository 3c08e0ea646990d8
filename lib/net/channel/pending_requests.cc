#include "lib/net/channel/pending_requests.h"

#include <algorithm>
#include <utility>

#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr int64_t kRepeatGap = 200 * kMillisecond;
// rankd turns a request down at once while it has no controller. So if it has not done that for
// this long, the outage is over.
constexpr int64_t kCalm = 3 * kSecond;
constexpr int kMostAnsweredPerRequest = 256;

wire::Answer refusal_answer(const Error& error) {
  wire::Answer answer;
  *answer.mutable_refusal() = make_refusal(error).refusal();
  return answer;
}

}  // namespace

void PendingRequests::ask(wire::RankRequest request, OnAnswer on_answer) {
  if (const size_t bytes = request.ByteSizeLong(); bytes > kLongestRequest) {
    if (!on_answer) return;
    on_answer(refusal_answer(
        {ErrorKind::kBusy,
         fmt::format("the request has {} bytes, and the limit is {}", bytes, kLongestRequest)}));
    return;
  }
  request.set_serial(++last_serial_);
  if (!on_answer) {
    callbacks_.send(request);
    return;
  }
  request.set_repeatable(true);
  for (; !answered_.empty() && request.answered_size() < kMostAnsweredPerRequest;
       answered_.pop_back()) {
    request.add_answered(answered_.back());
  }
  const Open& open = open_[last_serial_] = {std::move(request), std::move(on_answer)};
  callbacks_.send(open.request);
}

void PendingRequests::handle_answer(wire::Answer answer) {
  const auto open = open_.extract(answer.serial());
  if (!open) return;
  answered_.push_back(answer.serial());
  open.mapped().on_answer(std::move(answer));
}

void PendingRequests::link_lost(int64_t now_ns) {
  if (open_.empty()) return;
  if (now_ns > std::exchange(outage_over_ns_, now_ns + kCalm)) outage_start_ns_ = now_ns;
  if (now_ns - outage_start_ns_ < kOutageLimit) {
    due_ns_ = std::min(due_ns_, now_ns + kRepeatGap);
  } else {
    give_up();
  }
}

void PendingRequests::repeat() {
  due_ns_ = kNever;
  for (const auto& [serial, open] : open_) callbacks_.send(open.request);
}

void PendingRequests::give_up() {
  callbacks_.on_giving_up();
  const wire::Answer answer =
      refusal_answer({ErrorKind::kUnavailable, "the controller cannot be reached"});
  for (const auto& [serial, open] : std::exchange(open_, {})) open.on_answer(answer);
}

}  // namespace rankd
