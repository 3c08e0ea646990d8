// How rankd and rankctld start.
#pragma once

#include <expected>

#include "lib/service/config/config.h"

namespace rankd {

// The exit code for a bad command line or configuration, which no restart will mend (EX_CONFIG).
inline constexpr int kExitBadConfig = 78;

// The settings to run with, or the code to exit with now. The reason for an exit has been printed.
template <typename Config>
using DaemonStart = std::expected<Config, int>;

// What rankctld is to do with its store in place of serving. At most one is set.
struct StoreCopy {
  std::string import_file;
  std::string export_file;
};

// A daemon's own checks of its settings, which this library cannot make. `thorough` is set for
// --check-config.
template <typename Config>
using ConfigCheck = Result<> (*)(const Config&, bool thorough);

// Both read the command line and the configuration file, and set up spdlog's default logger. SIGHUP
// is blocked from then on, until a ConfigReload handles it.
DaemonStart<ControllerConfig> start_controller_daemon(int argc, const char* const* argv,
                                                      ConfigCheck<ControllerConfig> check,
                                                      StoreCopy& copy);
DaemonStart<NodeConfig> start_node_daemon(int argc, const char* const* argv,
                                          ConfigCheck<NodeConfig> check);

// Both load a running daemon's configuration file again, with the checks of --check-config.
Result<ControllerConfig> load_again(const std::string& path, ConfigCheck<ControllerConfig> check);
Result<NodeConfig> load_again(const std::string& path, ConfigCheck<NodeConfig> check);

// Blocks or unblocks SIGHUP in the calling thread, and in those that it starts later.
void hold_hangups(bool hold);

}  // namespace rankd
