#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/model/job/signal_inbox.h"

namespace rankd {

// The signals that one job has been sent, folded from its events. A node that connects is sent the
// latest signals, and the node's shepherd picks out the ones that it has missed.
class SignalLog {
 public:
  void add(const v1::JobEvent::Signaled& signaled, int64_t time_ns) {
    if (latest_.size() == kKept) latest_.erase(latest_.begin());
    Entry& entry = latest_.emplace_back();
    entry.key = signaled.idempotency_key();
    entry.sent.set_serial(++count_);
    entry.sent.set_signal(signaled.signal());
    entry.sent.set_time_ns(time_ns);
    if (signaled.signal() == SIGCONT) suspended_by_.reset();
    if (is_suspending_signal(signaled.signal())) suspended_by_ = signaled.signal();
  }

  uint64_t count() const { return count_; }
  bool has_key(const std::string& key) const {
    return !key.empty() && std::ranges::count(latest_, key, &Entry::key) > 0;
  }
  // The signal that has suspended the job, unless SIGCONT has followed it.
  std::optional<int> suspended_by() const { return suspended_by_; }

  // The order to send the signal that was added last.
  wire::Order newest_order() const {
    wire::Order order;
    order.set_signal(latest_.back().sent.signal());
    *order.add_signals() = latest_.back().sent;
    return order;
  }
  // The order to send whichever signals a shepherd has missed.
  wire::Order catch_up_order() const {
    wire::Order order;
    for (const Entry& entry : latest_) *order.add_signals() = entry.sent;
    return order;
  }

 private:
  struct Entry {
    wire::SentSignal sent;
    std::string key;
  };
  // A node is given up after the silence limit, so it cannot miss many.
  static constexpr size_t kKept = 1024;

  uint64_t count_ = 0;
  std::vector<Entry> latest_;
  std::optional<int> suspended_by_;
};

}  // namespace rankd
