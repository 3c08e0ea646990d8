// Protocol Buffers' wire format around bytes that are only passed on. The library would copy them
// each time that a message is built, serialized or parsed, and for a stream of output those copies
// are most of the work. What is made here parses as the plain message, and the other way round.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// A serialized message, built from the inside out: a short head, and content that is borrowed.
class Envelope {
 public:
  explicit Envelope(std::string_view content = {}) : content_(content) {}

  // Wraps everything so far as the value of the field `number` of an outer message. That field must
  // hold bytes or a message.
  Envelope& as_field(int number);
  // Puts bytes in front, such as the other fields of the message.
  Envelope& after(std::string_view bytes);

  std::string_view head() const { return head_; }
  std::string_view content() const { return content_; }
  size_t size() const { return head_.size() + content_.size(); }
  void append_to(std::string& bytes) const;
  std::string joined() const;

 private:
  std::string head_;
  std::string_view content_;
};

// A message's bytes around a field that holds bytes or a message.
struct FieldCut {
  std::string_view before;
  std::string_view value;
  std::string_view after;

  std::string other_fields() const { return std::string(before).append(after); }
};

// These find the first or the last value of a field. Each gives nothing if the message lacks the
// field, or is malformed in the part that had to be read.
std::optional<FieldCut> cut_at_first(std::string_view message, int number);
std::optional<FieldCut> cut_at_last(std::string_view message, int number);

}  // namespace rankd
