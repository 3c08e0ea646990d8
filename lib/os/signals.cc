#include "lib/os/signals.h"

#include <csignal>
#include <cstring>

#include "lib/base/text.h"

namespace rankd {

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(number);
}

std::optional<int> parse_signal(std::string_view text) {
  const std::string wanted = to_lower(text);
  for (int number = 1; number < NSIG; ++number) {
    const std::string name = to_lower(signal_name(number));
    if (wanted == name || "sig" + wanted == name || wanted == std::to_string(number)) return number;
  }
  return std::nullopt;
}

}  // namespace rankd
