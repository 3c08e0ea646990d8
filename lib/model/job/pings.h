// The controller echoes every wire::Ping, and nodes use that in two ways. A ping with a time
// measures the clocks and keeps the link alive. A receipt request tells the node, by its echo, that
// the controller has read all that the node sent before it for one user. Only this file knows that
// a receipt request travels as a ping whose time is negative.
#pragma once

#include <cstdint>
#include <optional>

#include "rankd/wire/node.pb.h"

namespace rankd {

// How many times a node pings on a quiet link within the controller's silence limit. With fewer
// pings, an outage of two thirds of that limit could leave too little time to connect again.
inline constexpr int kPingsPerLimit = 5;

inline wire::Ping make_receipt_request(uint32_t uid) {
  wire::Ping ping;
  ping.set_node_ns(-1 - int64_t{uid});
  return ping;
}

// The user whose receipt this echo is. Gives nothing for the echo of a ping with a time.
inline std::optional<uint32_t> read_receipt(const wire::Ping& echo) {
  if (echo.node_ns() >= 0) return std::nullopt;
  return static_cast<uint32_t>(-1 - echo.node_ns());
}

}  // namespace rankd
