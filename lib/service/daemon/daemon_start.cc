#include "lib/service/daemon/daemon_start.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/fd.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/service/daemon/daemon_log.h"

namespace rankd {
namespace {

struct Daemon {
  std::string name;
  std::string description;
  std::string config_path;
  bool check_only = false;
  // Only for rankctld.
  StoreCopy* copy = nullptr;
};

DaemonStart<Daemon> read_command_line(Daemon daemon, int argc, const char* const* argv) {
  CLI::App app(daemon.description, daemon.name);
  app.add_option("--config", daemon.config_path, "The configuration file")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_flag("--check-config", daemon.check_only, "Check the configuration and exit");
  if (daemon.copy != nullptr) {
    app.add_option("--import", daemon.copy->import_file,
                   "Fill the empty store from this SQLite file, and exit")
        ->type_name("FILE")
        ->excludes("--check-config");
    app.add_option("--export", daemon.copy->export_file,
                   "Copy the store to a new SQLite file, and exit")
        ->type_name("FILE")
        ->excludes("--check-config", "--import");
  }
  app.set_version_flag("--version", fmt::format("{} {}", daemon.name, version_and_commit()));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& shown) {
    return std::unexpected(app.exit(shown));
  } catch (const CLI::ParseError& error) {
    const std::string message = fmt::format("{}; see {} --help", error.what(), daemon.name);
    fmt::print(stderr, "{}", message_line(daemon.name, message));
    return std::unexpected(kExitBadConfig);
  }
  return daemon;
}

Result<> check_readable(const TlsFiles& tls) {
  for (const std::string* path : {&tls.authority, &tls.certificate, &tls.key}) {
    if (access(path->c_str(), R_OK) != 0) return fail_errno("cannot read {}", *path);
  }
  return check_key_is_private(tls);
}

// What would otherwise show only after the restart, when the node's jobs are already at risk.
Result<> check_usable(const TlsFiles& tls) {
  const TlsIdentity identity = RANKD_TRY(TlsIdentity::read(tls));
  return within(tls.certificate, verify_holder(identity.holder, identity.authorities));
}

template <typename Config>
Result<Config> checked(Result<Config> config, bool check_only, ConfigCheck<Config> check) {
  if (!config) return config;
  RANKD_TRY(check(*config, check_only));
  RANKD_TRY(check_readable(config->tls));
  if (check_only) RANKD_TRY(check_usable(config->tls));
  return config;
}

template <typename Config>
DaemonStart<Config> start(const DaemonStart<Daemon>& daemon,
                          Result<Config> (*load)(const std::string&), ConfigCheck<Config> check) {
  if (!daemon) return std::unexpected(daemon.error());
  occupy_standard_fds();
  const Result<Config> config = checked(load(daemon->config_path), daemon->check_only, check);
  if (!config) {
    fmt::print(stderr, "{}", message_line(daemon->name, config.error().message));
    return std::unexpected(kExitBadConfig);
  }
  if (daemon->check_only) {
    fmt::print("{} is valid\n", printable(daemon->config_path));
    return std::unexpected(0);
  }
  start_logging(daemon->name, config->log_level);
  return *config;
}

// A pipe has been emptied by the first reading, and an empty file would mean every default.
Result<> check_rereadable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return fail_errno("cannot read {}", path);
  if (!S_ISREG(status.st_mode)) return fail("{} is not a regular file", path);
  return {};
}

}  // namespace

Result<ControllerConfig> load_again(const std::string& path, ConfigCheck<ControllerConfig> check) {
  RANKD_TRY(check_rereadable(path));
  return checked(load_controller_config(path), true, check);
}

Result<NodeConfig> load_again(const std::string& path, ConfigCheck<NodeConfig> check) {
  RANKD_TRY(check_rereadable(path));
  return checked(load_node_config(path), true, check);
}

void hold_hangups(bool hold) {
  sigset_t hangup;
  sigemptyset(&hangup);
  sigaddset(&hangup, SIGHUP);
  pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &hangup, nullptr);
}

DaemonStart<ControllerConfig> start_controller_daemon(int argc, const char* const* argv,
                                                      ConfigCheck<ControllerConfig> check,
                                                      StoreCopy& copy) {
  hold_hangups(true);
  const Daemon daemon{"rankctld", "The controller of a rankd cluster.", kSystemControllerConfig,
                      false, &copy};
  return start(read_command_line(daemon, argc, argv), load_controller_config, check);
}

DaemonStart<NodeConfig> start_node_daemon(int argc, const char* const* argv,
                                          ConfigCheck<NodeConfig> check) {
  hold_hangups(true);
  const Daemon daemon{"rankd", "The daemon on each node of a rankd cluster.", kSystemNodeConfig};
  return start(read_command_line(daemon, argc, argv), load_node_config, check);
}

}  // namespace rankd
