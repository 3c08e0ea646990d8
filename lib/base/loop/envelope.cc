#include "lib/base/loop/envelope.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <cstdint>

namespace rankd {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// A tag holds a field's number, and one of these wire types in its lowest three bits.
enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

uint32_t tag_of(int number) { return static_cast<uint32_t>(number) << 3U | kLengthDelimited; }

// Skips one field's value. The two wire types for groups are rejected, as proto3 has no groups.
bool skip_value(CodedInputStream& input, uint32_t tag) {
  uint64_t number = 0;
  int length = 0;
  if (tag >> 3U == 0) return false;
  switch (tag & 7U) {
    case kVarint:
      return input.ReadVarint64(&number);
    case kFixed64:
      return input.Skip(sizeof(uint64_t));
    case kLengthDelimited:
      return input.ReadVarintSizeAsInt(&length) && input.Skip(length);
    case kFixed32:
      return input.Skip(sizeof(uint32_t));
    default:
      return false;
  }
}

std::optional<FieldCut> cut(std::string_view message, int number, bool at_first) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(message.data()),
                         static_cast<int>(message.size()));
  const auto position = [&] { return static_cast<size_t>(input.CurrentPosition()); };
  std::optional<FieldCut> found;
  while (position() < message.size() && !(found && at_first)) {
    const size_t start = position();
    const uint32_t tag = input.ReadTag();
    if (tag != tag_of(number)) {
      if (!skip_value(input, tag)) return std::nullopt;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return std::nullopt;
    found = {message.substr(0, start), message.substr(position() - length, length),
             message.substr(position())};
  }
  return found;
}

}  // namespace

Envelope& Envelope::as_field(int number) {
  // A tag takes at most 5 bytes, and a length 10.
  std::array<uint8_t, 15> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(tag_of(number), head.data());
  end = CodedOutputStream::WriteVarint64ToArray(size(), end);
  return after(std::string(head.data(), end));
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
