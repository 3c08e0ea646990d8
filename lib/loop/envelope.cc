#include "lib/loop/envelope.h"

#include <cstdint>

namespace rankd {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };
constexpr int kWireTypeBits = 3;

constexpr uint64_t tag_of(int number) {
  return static_cast<uint64_t>(number) << kWireTypeBits | kLengthDelimited;
}

std::string encode_varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes += static_cast<char>(number);
}

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

struct WireField {
  uint64_t tag = 0;
  std::string_view value;
};

// proto3 has no groups, so they count as malformed.
std::optional<WireField> take_field(std::string_view& bytes) {
  const std::optional<uint64_t> tag = take_varint(bytes);
  if (!tag) return std::nullopt;
  std::optional<uint64_t> length;
  switch (*tag & ((1U << kWireTypeBits) - 1)) {
    case kVarint:
      if (take_varint(bytes)) length = 0;
      break;
    case kFixed64:
      length = sizeof(uint64_t);
      break;
    case kLengthDelimited:
      length = take_varint(bytes);
      break;
    case kFixed32:
      length = sizeof(uint32_t);
      break;
    default:
      break;
  }
  if (!length || *length > bytes.size()) return std::nullopt;
  const WireField field{*tag, bytes.substr(0, *length)};
  bytes.remove_prefix(*length);
  return field;
}

std::optional<FieldCut> cut(std::string_view message, int number, bool at_first) {
  std::optional<FieldCut> found;
  for (std::string_view rest = message; !rest.empty() && !(found && at_first);) {
    const std::string_view before = message.substr(0, message.size() - rest.size());
    const std::optional<WireField> field = take_field(rest);
    if (!field) return std::nullopt;
    if (field->tag == tag_of(number)) found = {before, field->value, rest};
  }
  return found;
}

}  // namespace

Envelope& Envelope::as_field(int number) {
  return after(encode_varint(tag_of(number)) + encode_varint(size()));
}

Envelope& Envelope::after(std::string_view bytes) {
  head_.insert(0, bytes);
  return *this;
}

void Envelope::append_to(std::string& bytes) const {
  bytes.reserve(bytes.size() + size());
  bytes.append(head_).append(content_);
}

std::string Envelope::joined() const {
  std::string bytes;
  append_to(bytes);
  return bytes;
}

std::optional<FieldCut> cut_at_first(std::string_view message, int number) {
  return cut(message, number, true);
}

std::optional<FieldCut> cut_at_last(std::string_view message, int number) {
  return cut(message, number, false);
}

}  // namespace rankd
