// How rankd and rankctld start, and what they tell whoever started them: systemd or `rankctl up`.
#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <string_view>

#include "lib/config/config.h"

namespace rankd {

// The exit code for a bad command line or configuration, which no restart will mend (EX_CONFIG).
inline constexpr int kExitBadConfig = 78;

// The settings to run with, or the code to exit with now, the reason having been printed.
template <typename Config>
using DaemonStart = std::expected<Config, int>;

// Each reads the command line and the configuration file, and sets up spdlog's default logger.
DaemonStart<ControllerConfig> start_controller_daemon(int argc, const char* const* argv);
DaemonStart<NodeConfig> start_node_daemon(int argc, const char* const* argv);

// These go to $NOTIFY_SOCKET, and do nothing where it is not set.
void notify_ready();
// One line for `systemctl status`, such as what the daemon waits for.
void notify_status(std::string_view status);
void notify_stopping();
void notify_watchdog();

// How often the daemon's loop must call notify_watchdog(), if anyone is watching.
std::optional<int64_t> watchdog_interval_ms();

}  // namespace rankd
