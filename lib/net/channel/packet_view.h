#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "lib/base/core/ids.h"
#include "lib/base/loop/envelope.h"
#include "lib/model/job/endpoint.h"

namespace rankd {

// A wire::Packet as it passes through a process. Like a string_view, a PacketView does not own its
// payload. The payload stays where it was read, and is valid only during the call that the view is
// passed to.
class PacketView {
 public:
  // `segment` must have no payload of its own. The first rankd on the way fills in the sender.
  PacketView(Endpoint to, wire::Segment segment, std::string_view payload);

  // Reads a serialized Packet. Gives nothing if it is malformed.
  static std::optional<PacketView> decode(std::string_view bytes);
  // Reads the Packet in one field of a serialized message. Gives nothing if there is none.
  static std::optional<PacketView> find(std::string_view message, int field);
  // A serialized message that has this packet in that field.
  Envelope as_field(int field) const;

  Endpoint from() const { return Endpoint::from_wire(header_.from()); }
  Endpoint to() const { return Endpoint::from_wire(header_.to()); }
  // Set only between a launcher and its rankd, which share one connection for spawned jobs too.
  JobId job() const { return JobId(header_.job()); }
  const wire::Segment& segment() const { return header_.segment(); }
  std::string_view payload() const { return payload_; }

  void set_from(Endpoint sender) { header_.set_from(sender.to_wire()); }
  void set_job(JobId job) { header_.set_job(job.value); }

 private:
  PacketView() = default;

  // Everything but the payload.
  wire::Packet header_;
  std::string_view payload_;
};

}  // namespace rankd
