#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/model/job/pings.h"

namespace rankd {

// The hosts whose nodes a serving controller has heard from lately. A connection across a cut
// network stays open for a long time, so only messages count.
class HeardHosts {
 public:
  explicit HeardHosts(int64_t silence_limit_ns)
      : window_ns_(silence_limit_ns / kPingsPerLimit + kSecond) {}

  void hear(const std::string& host) { last_heard_ns_[host] = monotonic_ns(); }

  // Gives nothing until every node has had the time to say something.
  std::optional<size_t> count() {
    const int64_t since_ns = monotonic_ns() - window_ns_;
    if (since_ns < start_ns_) return std::nullopt;
    std::erase_if(last_heard_ns_, [&](const auto& entry) { return entry.second < since_ns; });
    return last_heard_ns_.size();
  }

 private:
  int64_t window_ns_;
  int64_t start_ns_ = monotonic_ns();
  std::unordered_map<std::string, int64_t> last_heard_ns_;
};

}  // namespace rankd
