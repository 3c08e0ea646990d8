#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/report/text_sink.h"

namespace rankd {

// Writes a tree as JSON or XML as it is described, so that one description serves both. It starts
// inside the root. Below the root, an object's plain fields must come before anything nested,
// because XML makes them attributes.
class Markup {
 public:
  static std::unique_ptr<Markup> json(TextSink sink);
  static std::unique_ptr<Markup> xml(TextSink sink);
  virtual ~Markup() = default;

  // Opens an object. JSON leaves out the name of one that is in a list.
  virtual void begin_object(std::string_view name) = 0;
  virtual void begin_list(std::string_view name) = 0;
  // Closes the innermost object or list. Closing the root ends the document.
  virtual void end() = 0;
  virtual void flush() = 0;

  virtual void number(std::string_view name, int64_t value) = 0;
  // With six places after the point.
  virtual void decimal(std::string_view name, double value) = 0;
  virtual void flag(std::string_view name, bool value) = 0;
  // Writes text. A character that the format cannot hold becomes U+FFFD.
  virtual void text(std::string_view name, std::string_view value) = 0;
  // Writes a field with no value, which XML leaves out.
  virtual void null(std::string_view name) = 0;

  // These two lose no byte: what the format cannot hold goes as base64.
  virtual void content(std::string_view bytes) = 0;
  virtual void argv(std::span<const std::string> words) = 0;
};

}  // namespace rankd
