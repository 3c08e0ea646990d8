#include "lib/node/agent/clock_offset.h"

namespace rankd {

void ClockOffset::add_sample(int64_t sent_ns, int64_t controller_ns, int64_t received_ns) {
  // Quartz clocks drift apart by up to about 50 parts in a million.
  constexpr int64_t kNsPerDriftNs = 20'000;
  const int64_t error_ns = (received_ns - sent_ns) / 2;
  if (taken_ns_ && error_ns > error_ns_ + (received_ns - *taken_ns_) / kNsPerDriftNs) return;
  offset_ns_ = controller_ns - (sent_ns + error_ns);
  error_ns_ = error_ns;
  taken_ns_ = received_ns;
}

}  // namespace rankd
