#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/controller/controller_daemon.h"
#include "daemon/controller/leadership.h"
#include "daemon/controller/reflection_service.h"
#include "daemon/controller/standby_duties.h"
#include "lib/service/daemon/config_reload.h"
#include "lib/service/daemon/daemon_certificates.h"

namespace rankd {

// What rankctld does whether it serves or stands by: it listens, and tells the nodes its role. With
// SQLite it serves from the start, and with PostgreSQL once it has the database's advisory lock. A
// controller that loses the database restarts itself as a standby, since its state may differ from
// what was committed.
class ControllerServer {
 public:
  // Returns once the server listens. It then listens until the process exits.
  static Result<> start(Loop& loop, const ControllerConfig& config,
                        ConfigCheck<ControllerConfig> check, char** argv);

 private:
  // A node that wants to hear when this controller begins to serve.
  struct WaitingNode {
    std::unique_ptr<RpcStream> stream;
    std::string host;
  };

  ControllerServer(Loop& loop, ControllerConfig config, char** argv);

  // Returns the function that applies the new configuration.
  Result<Task> prepare_reload(const ControllerConfig& fresh);
  Result<> listen();
  Result<> begin_serving(uint64_t epoch);
  // A standby takes over from a controller that far fewer hosts can reach.
  void count_connected_hosts();
  void take_over();
  void stand_by(const std::string& why);
  [[noreturn]] void step_down(const Error& why) const;
  void accept(const std::string& method, const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void tell_role(RpcStream& node) const;

  Loop& loop_;
  ControllerConfig config_;
  std::string program_;
  char** argv_;
  Fd state_folder_lock_;
  SiteLimits limits_;
  std::unique_ptr<Rpc> rpc_;
  std::optional<CertificateWatch> certificate_watch_;
  std::optional<ConfigReload<ControllerConfig>> reload_;
  ReflectionService reflection_{ApiService::descriptor()};
  // Null unless the configuration asks for metrics.
  std::unique_ptr<Metrics> metrics_;
  std::optional<Leadership> leadership_;
  std::optional<StandbyDuties> standby_duties_;
  // Null while this controller stands by; `standby_reason_` says why it does.
  ControllerDaemon* serving_ = nullptr;
  std::string standby_reason_ = "it is starting";
  // Grows with each takeover. Nodes and the store refuse a controller of an earlier epoch.
  uint64_t epoch_ = 0;
  std::map<RpcStream*, WaitingNode> waiting_nodes_;
  Timer host_count_timer_;
};

}  // namespace rankd
