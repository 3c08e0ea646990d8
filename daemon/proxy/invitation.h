#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// What a member needs in order to join. It travels as one line on its starter's stdin, so that the
// key is in no command line and no variable.
struct Invitation {
  static Result<Invitation> parse(std::string_view line);
  // Reads it from stdin, or from `file` unless that is empty.
  static Result<Invitation> receive(const std::string& file);

  std::string to_line() const;

  std::string key;
  // Where the lead listens.
  std::vector<std::string> addresses;
  uint16_t port = 0;
  bool needs_gpus = false;
  // Another member runs the starter.
  bool delegated = false;
};

}  // namespace rankd
