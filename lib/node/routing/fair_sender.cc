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

bool FairSender::Share::is_window_full() const {
  return sent_count >= kWindowMessages || sent_bytes >= kWindowBytes;
}

bool FairSender::send(uid_t user, const wire::FromNode& message, Task on_sent) {
  Share& share = shares_[user];
  const bool urgent = is_urgent(message);
  const size_t room = urgent ? kUrgentRoom : 1;
  // A user cannot make any number of the other kinds.
  if ((message.has_client_request() || message.has_rank_request()) &&
      (share.urgent.size() + share.ordinary.size() >= room * kMostWaitingMessages ||
       share.waiting_bytes >= room * kMostWaitingBytes)) {
    return false;
  }
  std::deque<Waiting>& queue = urgent ? share.urgent : share.ordinary;
  queue.push_back({message.SerializeAsString(), std::move(on_sent)});
  share.waiting_bytes += queue.back().bytes.size();
  send_ready(user, share);
  return true;
}

void FairSender::send_ready(uid_t user, Share& share) {
  while (!share.is_window_full()) {
    std::deque<Waiting>& queue = share.urgent.empty() ? share.ordinary : share.urgent;
    if (queue.empty()) return;
    Waiting next = std::move(queue.front());
    queue.pop_front();
    share.waiting_bytes -= next.bytes.size();
    share.sent_bytes += next.bytes.size();
    ++share.sent_count;
    link_.send_bytes(std::move(next.bytes));
    if (next.on_sent) next.on_sent();
    if (!share.is_window_full()) continue;
    wire::FromNode ping;
    *ping.mutable_ping() = make_receipt_request(user);
    link_.send(ping);
  }
}

bool FairSender::handle_receipt(const wire::Ping& ping) {
  const std::optional<uid_t> user = read_receipt(ping);
  if (!user) return false;
  Share& share = shares_[*user];
  share.sent_count = share.sent_bytes = 0;
  send_ready(*user, share);
  return true;
}

}  // namespace rankd
