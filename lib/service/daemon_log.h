#pragma once

#include <string>

namespace rankd {

// Sends spdlog's messages of `level` and above to the journal if stderr leads there, and else to
// stderr. Each message stays one printable line, whatever a user has put into it.
void start_logging(const std::string& name, const std::string& level);

}  // namespace rankd
