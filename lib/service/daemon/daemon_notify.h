// What a daemon tells the program that started it, which is systemd or `rankctl up`. This is the
// protocol of sd_notify(3), written out because `rankctl up` also needs it on hosts without
// libsystemd.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rankd {

// These go to $NOTIFY_SOCKET, and do nothing where it is not set.
void notify_ready();
// One line for `systemctl status`, such as what the daemon waits for.
void notify_status(std::string_view status);
void notify_stopping();
void notify_watchdog();

// How often the daemon's loop must call notify_watchdog(). Gives nothing if there is no watchdog.
std::optional<int64_t> watchdog_interval_ms();

}  // namespace rankd
