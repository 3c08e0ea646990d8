#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "daemon/node/gpu_watch.h"
#include "daemon/node/local_server.h"
#include "daemon/node/peer_links.h"
#include "lib/supervise/node_runtime.h"

namespace rankd {

// Hosts the NodeRuntime in rankd: keeps a link to the controller, and routes packets between
// shepherds, terminals and other nodes.
class NodeDaemon {
 public:
  NodeDaemon(Loop& loop, NodeConfig config);
  NodeDaemon(const NodeDaemon&) = delete;

  // Tells the service manager that it is ready once the controller has welcomed it.
  Result<> start();
  // Leaves its jobs running.
  void stop();

 private:
  Result<std::shared_ptr<const Topology>> find_topology() const;
  Result<wire::NodeDescription> describe(const Topology& topology, const std::string& cgroup) const;
  void offer_new_gpus();
  std::string prepare_cgroup() const;
  void connect();
  void lose_controller(const std::string& why);
  void take_from_controller(std::string_view bytes);
  void send(const wire::FromNode& message);
  void route(JobId job, const wire::Routes& routes, Parcel parcel);
  void dispatch(JobId job, std::string_view secret, Parcel parcel);

  Loop& loop_;
  NodeConfig config_;
  std::string spool_folder_;
  Fd lock_;
  std::unique_ptr<Rpc> rpc_;
  std::optional<PeerLinks> peers_;
  std::optional<NodeRuntime> runtime_;
  std::optional<GpuWatch> gpu_watch_;
  std::optional<LocalServer> clients_;
  std::unique_ptr<RpcStream> controller_;
  // As the controller gives it to peers. Empty before the first welcome.
  std::string address_;
  std::string last_complaint_;
  std::chrono::milliseconds backoff_;
  std::minstd_rand jitter_{std::random_device()()};
  Timer reconnect_timer_;
  Timer spool_timer_;
  Timer trim_timer_;
};

}  // namespace rankd
