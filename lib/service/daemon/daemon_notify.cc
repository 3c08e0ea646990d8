#include "lib/service/daemon/daemon_notify.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "lib/base/core/text.h"
#include "lib/base/os/unix_socket.h"

namespace rankd {
namespace {

std::string_view variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

void notify(std::string_view message) {
  std::string address(variable("NOTIFY_SOCKET"));
  if (address.empty()) return;
  if (address.front() == '@') address.front() = '\0';
  // `rankctl up` stops listening once the daemon is ready.
  std::ignore = send_unix_datagram(address, message);
}

}  // namespace

void notify_ready() { notify("READY=1"); }

void notify_status(std::string_view status) {
  notify(fmt::format("STATUS={}", status.substr(0, status.find('\n'))));
}

void notify_stopping() { notify("STOPPING=1"); }

void notify_watchdog() { notify("WATCHDOG=1"); }

std::optional<int64_t> watchdog_interval_ms() {
  const int64_t limit_us = parse_number<int64_t>(variable("WATCHDOG_USEC")).value_or(0);
  const pid_t watched = parse_number<pid_t>(variable("WATCHDOG_PID")).value_or(getpid());
  if (limit_us <= 0 || watched != getpid()) return std::nullopt;
  // A third of the limit, so that one late turn of the loop is forgiven.
  return std::max<int64_t>(1, limit_us / 3000);
}

}  // namespace rankd
