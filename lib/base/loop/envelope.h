// Builds and cuts Protocol Buffers' wire format around a payload that a process only forwards. The
// protobuf library would copy the payload each time that a message is built, serialized or parsed,
// and for a stream of output those copies are most of the work. The bytes are the same as an
// ordinary message's, so either end may use the library instead.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// A serialized message that is built from the innermost field outwards. It owns a short head, and
// borrows the payload, which must outlive it.
class Envelope {
 public:
  explicit Envelope(std::string_view content = {}) : content_(content) {}

  // Wraps everything so far as the value of the field `number` of an outer message. That field must
  // hold bytes or a message.
  Envelope& as_field(int number);
  // Prepends `bytes`, such as the message's other serialized fields.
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

// A serialized message, cut into the value of one field and the bytes before and after that field.
struct FieldCut {
  std::string_view before;
  std::string_view value;
  std::string_view after;

  std::string other_fields() const { return std::string(before).append(after); }
};

// Cut a message at the first or the last occurrence of a field that holds bytes or a message. Both
// return nothing if the field is missing, or if the part that had to be read is malformed.
std::optional<FieldCut> cut_at_first(std::string_view message, int number);
std::optional<FieldCut> cut_at_last(std::string_view message, int number);

}  // namespace rankd
