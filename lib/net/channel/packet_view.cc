#include "lib/net/channel/packet_view.h"

#include "lib/base/loop/frame.h"

namespace rankd {

PacketView::PacketView(Endpoint to, wire::Segment segment, std::string_view payload)
    : payload_(payload) {
  header_.set_to(to.to_wire());
  *header_.mutable_segment() = std::move(segment);
}

std::optional<PacketView> PacketView::decode(std::string_view bytes) {
  PacketView packet;
  const std::optional<FieldCut> segment = cut_at_last(bytes, wire::Packet::kSegmentFieldNumber);
  const std::optional<FieldCut> payload =
      segment ? cut_at_last(segment->value, wire::Segment::kPayloadFieldNumber) : std::nullopt;
  if (payload) packet.payload_ = payload->value;
  const bool parsed =
      payload ? packet.header_.ParseFromString(segment->other_fields()) &&
                    packet.header_.mutable_segment()->MergeFromString(payload->other_fields())
              : decode_message(packet.header_, bytes);
  if (!parsed) return std::nullopt;
  packet.header_.mutable_segment()->clear_payload();
  return packet;
}

std::optional<PacketView> PacketView::find(std::string_view message, int field) {
  const std::optional<FieldCut> packet = cut_at_last(message, field);
  return packet ? decode(packet->value) : std::nullopt;
}

Envelope PacketView::as_field(int field) const {
  Envelope envelope(payload_);
  // A parser merges this second `segment` into the header's.
  if (!payload_.empty()) {
    envelope.as_field(wire::Segment::kPayloadFieldNumber)
        .as_field(wire::Packet::kSegmentFieldNumber);
  }
  envelope.after(header_.SerializeAsString()).as_field(field);
  return envelope;
}

}  // namespace rankd
