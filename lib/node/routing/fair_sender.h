#pragma once

#include <sys/types.h>

#include <cstddef>
#include <deque>
#include <map>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/net/psk/rpc_stream.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Divides one link to the controller between users. Each user may have a small window of messages
// that the controller has yet to read, and further messages wait here, in a queue for each user. So
// one user's flood takes at most one window of the link, of the controller's time, and of the
// controller's queue of answers.
//
// After each full window the sender asks for a receipt, which opens that user's window again. The
// request is a ping, which the controller answers only after reading all that went before.
class FairSender {
 public:
  // Stands for a user where the node does not know who has asked. No user has this number.
  static constexpr uid_t kNobody = static_cast<uid_t>(-1);

  explicit FairSender(RpcStream& link) : link_(link) {}

  // Returns false, and sends nothing, for a client's or a rank's request while too much of the
  // user's is waiting. A user's messages keep their order, except that cancels and signals go
  // first. `on_sent` is called once the message no longer waits, and must not call back.
  bool send(uid_t user, const wire::FromNode& message, Task on_sent = nullptr);
  // Returns whether the controller's answer to a ping is a receipt, and has been handled here.
  bool handle_receipt(const wire::Ping& ping);

 private:
  struct Waiting {
    std::string bytes;
    Task on_sent;
  };

  struct UserQueue {
    std::deque<Waiting> urgent;
    std::deque<Waiting> ordinary;
    size_t waiting_bytes = 0;
    // What has been sent since the last receipt.
    size_t sent_count = 0;
    size_t sent_bytes = 0;

    bool is_window_full() const;
  };

  void send_ready(uid_t user, UserQueue& user_queue);

  RpcStream& link_;
  std::map<uid_t, UserQueue> queues_;
};

// What to tell a user whose message FairSender has refused.
inline Error too_much_waiting() {
  return {ErrorKind::kBusy,
          "too many of your requests on this node are waiting for the controller"};
}

}  // namespace rankd
