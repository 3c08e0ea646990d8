// How rankd and rankctld start.
#pragma once

#include <expected>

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

}  // namespace rankd
