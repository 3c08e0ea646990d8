#include "lib/launch/personal/tether.h"

#include <unistd.h>

#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_name.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/personal/tethered_daemon.h"
#include "lib/launch/personal/tethered_jobs.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/introduction.h"
#include "lib/launch/tree/lifeline.h"
#include "lib/net/psk/keyed_rpc.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

// Only the tether on the keeper's own host comes without a starter.
bool has_starter(const TetherOptions& options) { return options.socket.empty(); }

// rankctld runs on the keeper's host, so the address at which the keeper answers reaches both.
NodeConfig make_node_config(const TetherOptions& options, const Lifeline::Settings& settings,
                            const std::string& folder, uint16_t port) {
  const std::string keeper = parse_address(settings.head).value_or(Address()).host;
  return {.name = options.name,
          .controllers = {fmt::format("{}:{}", keeper, settings.invitation.controller().port())},
          .listen = fmt::format("[::]:{}", port),
          .socket = has_starter(options) ? folder + "/rankd.sock" : options.socket,
          .state_dir = folder,
          .tls = {folder + "/authority.pem", folder + "/node.pem", folder + "/node.key"},
          .personal = true,
          .offer_cores = !options.offers_no_cores};
}

// Joins a rankd and its jobs to a Lifeline.
class Tether {
 public:
  Tether(NodeConfig config, const Lifeline::Settings& settings, std::unique_ptr<TlsKey> key)
      : config_(std::move(config)),
        rpc_(loop_, std::move(key)),
        jobs_(loop_, config_.state_dir, config_.socket),
        lifeline_(loop_, settings,
                  {.is_idle = [this] { return jobs_.have_ended(); },
                   .cancel_jobs = [this] { return jobs_.cancel(); },
                   .leave =
                       [this](const std::string& /*why*/, Task on_left) {
                         leave();
                         on_left();
                       }}),
        daemon_(loop_, {.on_ready = [this] { lifeline_.report_up(); },
                        .on_failure = [this](const Error& why) { lifeline_.leave(Failure(why)); },
                        .is_foreign = std::bind_front(&Lifeline::is_starter, &lifeline_)}) {}

  Result<> run(const wire::Invitation::Controller& credentials, Environment environment) {
    const std::string config_path = config_.state_dir + "/rankd.toml";
    RANKD_TRY(write_file(config_.tls.authority, credentials.authority(), 0600));
    RANKD_TRY(write_file(config_.tls.certificate, credentials.certificate(), 0600));
    RANKD_TRY(write_file(config_.tls.key, credentials.key(), 0600));
    RANKD_TRY(write_file(config_path, to_toml(config_), 0600));
    RANKD_TRY(daemon_.start(config_path, std::move(environment)));
    return lifeline_.hold(rpc_);
  }

 private:
  // The ranks need no report: the keeper tells the controller that the whole node has gone.
  void leave() {
    // The next `rankctl up` may start another tether for this socket from now on.
    unlink(config_.socket.c_str());
    daemon_.kill_all();
    jobs_.discard();
  }

  NodeConfig config_;
  Loop loop_;
  KeyedRpc rpc_;
  TetheredJobs jobs_;
  Lifeline lifeline_;
  TetheredDaemon daemon_;
};

Result<> run_tether_in_folder(const TetherOptions& options) {
  Lifeline::Settings settings{.name = options.name, .invitation_file = options.invitation_file};
  settings.invitation = RANKD_TRY(receive_invitation({options.invitation_file, take_head_card()}));
  settings.head = fmt::format("127.0.0.1:{}", settings.invitation.port());
  Environment environment = Environment::of_this_process();
  if (has_starter(options)) {
    settings.head = RANKD_TRY(find_head(settings.invitation));
    environment.set(kStarterVariables, starter_variable_names(environment));
    settings.found_on = find_unexpected_machine(options.name, settings.invitation);
  }
  const PortRange ports = RANKD_TRY(PortRange::parse(settings.invitation.ports()));
  const Fd reservation = ports.allows_any() ? Fd() : RANKD_TRY(reserve_port(ports));
  auto key = RANKD_TRY(TlsKey::create(settings.invitation.key()));
  const TemporaryFolder folder = RANKD_TRY(TemporaryFolder::make());
  Tether tether(make_node_config(options, settings, folder.path, local_port(reservation)), settings,
                std::move(key));
  Result<> result = tether.run(settings.invitation.controller(), std::move(environment));
  remove_tree(folder.path);
  return result;
}

}  // namespace

Result<> hold_tether(TetherOptions options) {
  prepare_to_start_hosts();
  if (options.name.empty()) options.name = default_member_name();
  return within(options.name, run_tether_in_folder(options));
}

}  // namespace rankd
