#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/report/text_sink.h"

namespace rankd {

// A streaming writer of JSON or XML behind one interface, so that the same code writes both
// formats. A new writer is inside the root object. Below the root, an object's plain fields must
// come before anything nested, because XML makes them attributes.
class Markup {
 public:
  static std::unique_ptr<Markup> json(TextSink sink);
  static std::unique_ptr<Markup> xml(TextSink sink);
  virtual ~Markup() = default;

  // Opens an object. In JSON, the name is left out if the object is an element of a list.
  virtual void begin_object(std::string_view name) = 0;
  virtual void begin_list(std::string_view name) = 0;
  // Closes the innermost object or list. Closing the root ends the document.
  virtual void end() = 0;
  virtual void flush() = 0;

  virtual void number(std::string_view name, int64_t value) = 0;
  // Writes a number with six places after the point.
  virtual void decimal(std::string_view name, double value) = 0;
  virtual void flag(std::string_view name, bool value) = 0;
  // Writes text. A character that the format cannot hold becomes U+FFFD.
  virtual void text(std::string_view name, std::string_view value) = 0;
  // Writes a field with no value, which XML leaves out.
  virtual void null(std::string_view name) = 0;

  // content() and argv() preserve every byte: data that the format cannot hold is written as
  // base64.
  virtual void content(std::string_view bytes) = 0;
  virtual void argv(std::span<const std::string> words) = 0;
};

}  // namespace rankd
