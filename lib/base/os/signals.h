#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// "SIGSEGV", or "signal 40" for one without a name.
std::string signal_name(int number);

// Takes "USR1", "sigusr1" or "10".
std::optional<int> parse_signal(std::string_view text);

}  // namespace rankd
