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
#include "lib/node/routing/fair_sender.h"
#include "lib/node/routing/local_server.h"
#include "lib/node/routing/peer_links.h"
#include "lib/node/routing/spool_service.h"
#include "lib/node/supervise/gpu_watch.h"
#include "lib/node/supervise/node_runtime.h"
#include "lib/service/daemon/config_reload.h"
#include "lib/service/daemon/daemon_certificates.h"

namespace rankd {

// Hosts the NodeRuntime in rankd: keeps a link to the controller, and routes packets between
// shepherds, launchers and other nodes.
class NodeDaemon {
 public:
  NodeDaemon(Loop& loop, NodeConfig config);
  NodeDaemon(const NodeDaemon&) = delete;

  // Tells the service manager that it is ready once the controller has welcomed it.
  Result<> start(ConfigCheck<NodeConfig> check);
  // Leaves its jobs running.
  void stop();

 private:
  Result<std::shared_ptr<const Topology>> find_topology() const;
  Result<Resources> find_offer(const Topology& topology, const std::string& cgroup) const;
  wire::NodeDescription describe(const Topology& topology) const;
  void offer_new_gpus();
  void configure_spools();
  void reconfigure();
  void accept_peer(const std::string& method, const RpcPeer& peer,
                   std::unique_ptr<RpcStream> stream);
  void connect();
  void reconsider_controller();
  void lose_controller(const std::string& why);
  void note_outage(const std::string& complaint);
  void report_fault(const std::string& fault);
  void handle_controller_message(std::string_view bytes);
  void announce_renewal();
  Result<> check_certificate() const;
  Result<> check_fitness() const;
  void send(wire::FromNode message);
  bool send_for(uid_t user, const wire::FromNode& message, Task on_sent = nullptr);
  void route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet);
  void dispatch(JobId job, std::string_view secret, PacketView packet);

  Loop& loop_;
  NodeConfig config_;
  std::string spool_folder_;
  Fd lock_;
  std::optional<NodeMemory> memory_;
  std::unique_ptr<JobConfinement> confinement_;
  std::optional<SiteHooks> hooks_;
  std::unique_ptr<Rpc> rpc_;
  std::optional<CertificateWatch> certificate_watch_;
  std::optional<ConfigReload<NodeConfig>> reload_;
  std::optional<PeerLinks> peers_;
  std::optional<SpoolService> spools_;
  std::optional<NodeRuntime> runtime_;
  std::optional<GpuWatch> gpu_watch_;
  std::optional<LocalServer> clients_;
  // Only where there are several controllers.
  std::optional<ControllerChoice> choice_;
  // The one that is in use or was last, and the highest epoch of any that has had a link.
  std::string controller_address_;
  uint64_t epoch_ = 0;
  // Both or neither.
  std::unique_ptr<RpcStream> controller_;
  std::optional<FairSender> fair_sender_;
  bool has_greeted_ = false;
  bool is_registered_ = false;
  // What the controller was last told of the certificate, and a call that tries a renewed one.
  int64_t announced_expiry_ns_ = 0;
  std::unique_ptr<RpcStream> trial_call_;
  // As the controller gives it to peers. Empty before the first welcome.
  std::string address_;
  std::string last_complaint_;
  Backoff backoff_{Backoff::Pause(20), Backoff::Pause(1000)};
  Timer reconnect_timer_;
  Timer renewal_timer_;
  Timer trim_timer_;
};

}  // namespace rankd
