#include "lib/base/os/signals.h"

#include <array>
#include <csignal>
#include <utility>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// The C library has these names only since glibc 2.32.
constexpr auto kSignalNames = std::to_array<std::pair<int, const char*>>({
    {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},       {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
    {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"},     {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
    {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"},     {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
    {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"},     {SIGTERM, "SIGTERM"}, {SIGSTKFLT, "SIGSTKFLT"},
    {SIGCHLD, "SIGCHLD"}, {SIGCONT, "SIGCONT"},     {SIGSTOP, "SIGSTOP"}, {SIGTSTP, "SIGTSTP"},
    {SIGTTIN, "SIGTTIN"}, {SIGTTOU, "SIGTTOU"},     {SIGURG, "SIGURG"},   {SIGXCPU, "SIGXCPU"},
    {SIGXFSZ, "SIGXFSZ"}, {SIGVTALRM, "SIGVTALRM"}, {SIGPROF, "SIGPROF"}, {SIGWINCH, "SIGWINCH"},
    {SIGPOLL, "SIGPOLL"}, {SIGPWR, "SIGPWR"},       {SIGSYS, "SIGSYS"},
});

}  // namespace

std::string signal_name(int number) {
  for (const auto& [known, name] : kSignalNames) {
    if (known == number) return name;
  }
  return "signal " + std::to_string(number);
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
