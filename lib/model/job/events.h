#pragma once

#include <ranges>
#include <string>

#include "rankd/v1/status.pb.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Parses a serialized event. Malformed bytes give an event of no kind.
inline v1::JobEvent unpack_event(const std::string& bytes) {
  v1::JobEvent event;
  if (!event.ParseFromString(bytes)) event.Clear();
  return event;
}

// The events of a reply, parsed one at a time.
inline auto events_of(const wire::Reply& reply) {
  return std::views::transform(reply.events().events(), unpack_event);
}

}  // namespace rankd
