#pragma once

#include <csignal>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// Whether the signal suspends a process that has no handler for it.
inline bool is_suspending_signal(uint32_t signal) {
  return signal == SIGTSTP || signal == SIGSTOP || signal == SIGTTIN || signal == SIGTTOU;
}

// The signals that a shepherd has yet to deliver to its ranks. The controller numbers a job's
// signals, and lists them again whenever the node connects. The shepherd outlives both daemons, so
// only the shepherd can tell which signals are new.
class SignalInbox {
 public:
  // Keeps the order's new signals. Returns false for an order that is about something else.
  bool add(const wire::Order& order) {
    for (const wire::SentSignal& sent : order.signals()) {
      if (sent.serial() <= last_serial_) continue;
      last_serial_ = sent.serial();
      keep(sent);
    }
    // A controller of release 0.1.0 does not number signals. It never repeats one, and their age is
    // unknown.
    if (order.has_signal() && order.signals().empty()) {
      wire::SentSignal sent;
      sent.set_signal(order.signal());
      sent.set_time_ns(std::numeric_limits<int64_t>::max());
      keep(sent);
    }
    return order.has_signal() || !order.signals().empty();
  }

  // The signals to deliver now, oldest first.
  std::vector<wire::SentSignal> drain() { return std::exchange(owed_, {}); }

 private:
  // A suspension that is already over is left out. A rank's handler for SIGTSTP could otherwise
  // stop the rank after the SIGCONT had passed.
  void keep(const wire::SentSignal& sent) {
    if (sent.signal() == SIGCONT)
      std::erase_if(owed_, [](const auto& owed) { return is_suspending_signal(owed.signal()); });
    owed_.push_back(sent);
  }

  uint64_t last_serial_ = 0;
  std::vector<wire::SentSignal> owed_;
};

}  // namespace rankd
