#include "lib/node/routing/fair_sender.h"

#include <optional>

namespace rankd {
namespace {

constexpr size_t kWindowMessages = 16;
constexpr size_t kWindowBytes = 1 << 20;
constexpr size_t kMostWaitingMessages = 8192;
constexpr size_t kMostWaitingBytes = 64 << 20;
// Urgent messages may fill this many times as much, so that the others cannot keep them out.
constexpr size_t kUrgentRoom = 4;

// On the wire, a request for a receipt is a ping whose time is negative and names the user. The
// controller answers pings in their turn, so its answer shows that it has read all that went
// before.
wire::FromNode receipt_request(uid_t user) {
  wire::FromNode message;
  message.mutable_ping()->set_node_ns(-1 - int64_t{user});
  return message;
}

// Nothing for the answer to an ordinary ping.
std::optional<uid_t> user_of_receipt(const wire::Ping& answer) {
  if (answer.node_ns() >= 0) return std::nullopt;
  return static_cast<uid_t>(-1 - answer.node_ns());
}

// An urgent message stops a job, which may be the cause of a flood, or answers another job's rank
// that is waiting for data.
bool is_urgent(const wire::FromNode& message) {
  const wire::Request& request = message.client_request().request();
  return request.has_cancel_job() || request.has_signal_job() || request.has_fail() ||
         message.rank_request().rank_request().has_fetched();
}

}  // namespace

bool FairSender::UserQueue::is_window_full() const {
  return sent_count >= kWindowMessages || sent_bytes >= kWindowBytes;
}

bool FairSender::send(uid_t user, const wire::FromNode& message, Task on_sent) {
  UserQueue& own = queues_[user];
  const bool urgent = is_urgent(message);
  const size_t room = urgent ? kUrgentRoom : 1;
  // Only requests are refused, because a user cannot cause any number of the other messages.
  if ((message.has_client_request() || message.has_rank_request()) &&
      (own.urgent.size() + own.ordinary.size() >= room * kMostWaitingMessages ||
       own.waiting_bytes >= room * kMostWaitingBytes)) {
    return false;
  }
  std::deque<Waiting>& queue = urgent ? own.urgent : own.ordinary;
  queue.push_back({message.SerializeAsString(), std::move(on_sent)});
  own.waiting_bytes += queue.back().bytes.size();
  send_ready(user, own);
  return true;
}

void FairSender::send_ready(uid_t user, UserQueue& own) {
  while (!own.is_window_full()) {
    std::deque<Waiting>& queue = own.urgent.empty() ? own.ordinary : own.urgent;
    if (queue.empty()) return;
    Waiting next = std::move(queue.front());
    queue.pop_front();
    own.waiting_bytes -= next.bytes.size();
    own.sent_bytes += next.bytes.size();
    ++own.sent_count;
    link_.send_bytes(std::move(next.bytes));
    if (next.on_sent) next.on_sent();
    if (own.is_window_full()) link_.send(receipt_request(user));
  }
}

bool FairSender::handle_receipt(const wire::Ping& ping) {
  const std::optional<uid_t> user = user_of_receipt(ping);
  if (!user) return false;
  UserQueue& own = queues_[*user];
  own.sent_count = own.sent_bytes = 0;
  send_ready(*user, own);
  return true;
}

}  // namespace rankd
