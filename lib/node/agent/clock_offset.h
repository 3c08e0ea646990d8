#pragma once

#include <cstdint>
#include <optional>

namespace rankd {

// The controller's clock minus this node's, estimated from pings. A ping's error is at most half
// its round trip, and grows as the clocks drift, so the estimate is the ping with the least error.
class ClockOffset {
 public:
  void add_sample(int64_t sent_ns, int64_t controller_ns, int64_t received_ns);
  int64_t to_controller(int64_t node_ns) const { return node_ns + offset_ns_; }
  int64_t to_node(int64_t controller_ns) const { return controller_ns - offset_ns_; }

 private:
  int64_t offset_ns_ = 0;
  int64_t error_ns_ = 0;
  std::optional<int64_t> taken_ns_;
};

}  // namespace rankd
