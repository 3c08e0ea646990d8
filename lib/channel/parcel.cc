#include "lib/channel/parcel.h"

#include "lib/loop/frame.h"

namespace rankd {

std::optional<Parcel> Parcel::decode(std::string_view packet) {
  Parcel parcel;
  const std::optional<FieldCut> segment = cut_at_last(packet, wire::Packet::kSegmentFieldNumber);
  const std::optional<FieldCut> payload =
      segment ? cut_at_last(segment->value, wire::Segment::kPayloadFieldNumber) : std::nullopt;
  if (payload) parcel.payload = payload->value;
  const bool parsed =
      payload ? parcel.label.ParseFromString(segment->other_fields()) &&
                    parcel.label.mutable_segment()->MergeFromString(payload->other_fields())
              : decode_message(parcel.label, packet);
  if (!parsed) return std::nullopt;
  parcel.label.mutable_segment()->clear_payload();
  return parcel;
}

std::optional<Parcel> Parcel::find(std::string_view message, int field) {
  const std::optional<FieldCut> packet = cut_at_last(message, field);
  return packet ? decode(packet->value) : std::nullopt;
}

Envelope Parcel::as_field(int field) const {
  Envelope envelope(payload);
  // A parser merges this second `segment` into the label's.
  if (!payload.empty()) {
    envelope.as_field(wire::Segment::kPayloadFieldNumber)
        .as_field(wire::Packet::kSegmentFieldNumber);
  }
  envelope.after(label.SerializeAsString()).as_field(field);
  return envelope;
}

}  // namespace rankd
