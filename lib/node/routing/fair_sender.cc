#include "lib/node/routing/fair_sender.h"

#include "lib/model/job/pings.h"
#include "lib/model/job/request_properties.h"

namespace rankd {
namespace {

constexpr size_t kWindowMessages = 16;
constexpr size_t kWindowBytes = 1 << 20;
constexpr size_t kMostWaitingMessages = 8192;
constexpr size_t kMostWaitingBytes = 64 << 20;
// Urgent messages may fill this many times as much, so that the others cannot keep them out.
constexpr size_t kUrgentRoom = 4;

// These stop what may be the cause of a flood, or have someone waiting who cannot be refused.
bool is_urgent(const wire::FromNode& message) {
  const wire::Request& request = message.client_request().request();
  return properties_of(request).handling == RequestProperties::Handling::kUrgent ||
         message.rank_request().rank_request().has_fetched();
}

}  // namespace

bool FairSender::UserQueue::is_window_full() const {
  return sent_count >= kWindowMessages || sent_bytes >= kWindowBytes;
}

bool FairSender::send(uid_t user, const wire::FromNode& message, Task on_sent) {
  UserQueue& user_queue = queues_[user];
  const bool urgent = is_urgent(message);
  const size_t room = urgent ? kUrgentRoom : 1;
  // A user cannot make any number of the other kinds.
  if ((message.has_client_request() || message.has_rank_request()) &&
      (user_queue.urgent.size() + user_queue.ordinary.size() >= room * kMostWaitingMessages ||
       user_queue.waiting_bytes >= room * kMostWaitingBytes)) {
    return false;
  }
  std::deque<Waiting>& queue = urgent ? user_queue.urgent : user_queue.ordinary;
  queue.push_back({message.SerializeAsString(), std::move(on_sent)});
  user_queue.waiting_bytes += queue.back().bytes.size();
  send_ready(user, user_queue);
  return true;
}

void FairSender::send_ready(uid_t user, UserQueue& user_queue) {
  while (!user_queue.is_window_full()) {
    std::deque<Waiting>& queue =
        user_queue.urgent.empty() ? user_queue.ordinary : user_queue.urgent;
    if (queue.empty()) return;
    Waiting next = std::move(queue.front());
    queue.pop_front();
    user_queue.waiting_bytes -= next.bytes.size();
    user_queue.sent_bytes += next.bytes.size();
    ++user_queue.sent_count;
    link_.send_bytes(std::move(next.bytes));
    if (next.on_sent) next.on_sent();
    if (!user_queue.is_window_full()) continue;
    wire::FromNode ping;
    *ping.mutable_ping() = make_receipt_request(user);
    link_.send(ping);
  }
}

bool FairSender::handle_receipt(const wire::Ping& ping) {
  const std::optional<uid_t> user = read_receipt(ping);
  if (!user) return false;
  UserQueue& user_queue = queues_[*user];
  user_queue.sent_count = user_queue.sent_bytes = 0;
  send_ready(*user, user_queue);
  return true;
}

}  // namespace rankd
