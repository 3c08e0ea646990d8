#pragma once

#include <spdlog/spdlog.h>

#include <optional>
#include <string>

namespace rankd {

// Sends spdlog's messages of `level` and above to the journal if stderr leads there, and otherwise
// to stderr. Each message stays one printable line, whatever text of a user's it contains.
void start_logging(const std::string& name, const std::string& level);
void set_log_level(const std::string& level);

// Logs the line that `describe` gives, if any, at the debug level. At other levels `describe` is
// not called.
void log_trace(const auto& describe) {
  if (!spdlog::should_log(spdlog::level::debug)) return;
  if (const std::optional<std::string> line = describe()) spdlog::debug("{}", *line);
}

}  // namespace rankd
