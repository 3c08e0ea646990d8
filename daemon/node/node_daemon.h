#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "daemon/node/controller_choice.h"
#include "daemon/node/job_confinement.h"
#include "daemon/node/node_memory.h"
#include "lib/base/core/backoff.h"
#include "lib/node/hooks/site_hooks.h"
#include "lib/node/host/node_host.h"
#include "lib/node/routing/fair_sender.h"
#include "lib/node/routing/local_server.h"
#include "lib/node/routing/spool_service.h"
#include "lib/node/supervise/gpu_watch.h"
#include "lib/node/supervise/nic_watch.h"
#include "lib/service/daemon/config_reload.h"
#include "lib/service/daemon/daemon_certificates.h"

namespace rankd {

// The program rankd: a NodeHost, and what only a lasting daemon adds to one. That is a gRPC link to
// the controller that survives failovers, certificates, cgroups, the site's hooks, spooled output,
// and the recovery of jobs after a restart. Only its loop may call it.
class NodeDaemon {
 public:
  NodeDaemon(Loop& loop, NodeConfig config);
  NodeDaemon(const NodeDaemon&) = delete;

  // Tells the service manager that rankd is ready once the controller has welcomed the node.
  Result<> start(ConfigCheck<NodeConfig> check);
  // The jobs keep running, and the next rankd takes them over.
  void stop();

 private:
  Result<> prepare_state_folder();
  // Returns the port on which other nodes call.
  Result<uint16_t> start_network();
  Result<> start_node(uint16_t port);
  Result<> serve_clients();
  Result<> recover_jobs();
  void offer_new_devices(std::string_view kind);
  void configure_spools();
  void reconfigure();
  void accept_peer(const std::string& method, const RpcPeer& peer,
                   std::unique_ptr<RpcStream> stream);
  void connect();
  void reconsider_controller();
  void lose_controller(const std::string& why);
  void handle_welcome();
  void log_outage(const std::string& complaint);
  void report_fault(const std::string& fault);
  void handle_controller_message(std::string_view bytes);
  void announce_renewal();
  Result<> check_certificate() const;
  Result<> check_fitness() const;
  void send(wire::FromNode message);
  bool send_for(uid_t user, const wire::FromNode& message, Task on_sent = nullptr);

  Loop& loop_;
  NodeConfig config_;
  Deployment deployment_;
  DeploymentRules rules_;
  std::string jobs_folder_;
  std::string spool_folder_;
  Fd lock_;
  std::optional<NodeMemory> memory_;
  std::unique_ptr<JobConfinement> confinement_;
  std::optional<SiteHooks> hooks_;
  std::unique_ptr<Rpc> rpc_;
  std::optional<CertificateWatch> certificate_watch_;
  std::optional<ConfigReload<NodeConfig>> reload_;
  std::optional<SpoolService> spools_;
  std::optional<NodeHost> node_;
  std::optional<GpuWatch> gpu_watch_;
  std::optional<NicWatch> nic_watch_;
  std::optional<LocalServer> clients_;
  // Only where there are several controllers.
  std::optional<ControllerChoice> choice_;
  // The controller that is in use or was last, and the highest epoch that any controller has sent.
  std::string controller_address_;
  uint64_t epoch_ = 0;
  // These two are both set or both empty.
  std::unique_ptr<RpcStream> controller_;
  std::optional<FairSender> fair_sender_;
  // The node has sent its Hello on the present link.
  bool has_greeted_ = false;
  // The certificate's expiry as the controller was last told it, and a call that tests whether a
  // renewed certificate is accepted.
  int64_t announced_expiry_ns_ = 0;
  std::unique_ptr<RpcStream> trial_call_;
  // Why there is no link, as it was last logged.
  std::string last_complaint_;
  Backoff backoff_{Backoff::Pause(20), Backoff::Pause(1000)};
  Timer reconnect_timer_;
  Timer renewal_timer_;
  Timer trim_timer_;
};

}  // namespace rankd
