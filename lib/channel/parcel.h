#pragma once

#include <optional>
#include <string_view>

#include "lib/loop/envelope.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// A packet as it passes through a process. Its payload stays where it was read or is kept, and is
// valid only during the call that the parcel is passed to.
struct Parcel {
  // All but the segment's payload.
  wire::Packet label;
  std::string_view payload;

  // Reads a serialized Packet. Nothing if it is malformed.
  static std::optional<Parcel> decode(std::string_view packet);
  // The Packet in that field of a serialized message, if there is one.
  static std::optional<Parcel> find(std::string_view message, int field);
  // A serialized message with the packet in that field.
  Envelope as_field(int field) const;
};

}  // namespace rankd
