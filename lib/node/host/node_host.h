#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/model/deployment/deployment.h"
#include "lib/node/host/node_description.h"
#include "lib/node/routing/local_clients.h"
#include "lib/node/routing/peer_links.h"
#include "lib/node/supervise/node_runtime.h"

namespace rankd {

// A node's way to its controller: a gRPC stream, a proxy's connection, or a call in one process.
struct ControllerLink {
  // Must not call back into the node before the loop runs again.
  std::function<void(wire::FromNode)> send;
  // Optional. The controller has been silent for too long, and the owner is to close this link and
  // open another.
  std::function<void()> reset;
};

// A node in any mode. It describes the machine to the controller, owns the NodeRuntime that runs
// the jobs, and routes packets between shepherds, launchers and other nodes. Only its loop may call
// it.
class NodeHost {
 public:
  struct Settings {
    Deployment deployment;
    std::string name;
    HardwareRequest hardware;
    // Makes connections to other nodes, and must outlive the host. Null if this is the only node.
    Dialer* dialer = nullptr;
    // The "HOST:PORT" on which other nodes call. The controller fills in an empty HOST.
    std::string address;
    // Starts the first job's shepherd at once, so that it gets ready while the job is planned.
    bool starts_shepherd_early = false;
    // start() fills in the fields that follow from the settings above.
    NodeRuntime::Settings runtime;
  };

  // All are optional.
  struct Callbacks {
    // The controller has registered the node on the present link.
    std::function<void()> on_welcome;
    // A packet has been routed. rankd gives buffers back some time after the last one.
    std::function<void()> on_packet;
    // These three are passed on to PeerLinks and NodeRuntime, which describe them.
    std::function<void(const std::string& address, const std::string& cause)> on_peer_change;
    std::function<Result<>()> may_take_jobs;
    std::function<void(const std::string&)> on_fault;
  };

  NodeHost(Loop& loop, ControllerLink controller, Callbacks callbacks);
  NodeHost(const NodeHost&) = delete;

  // Finds the hardware and makes the runtime. Every other method needs this to have succeeded.
  Result<> start(Settings settings);
  bool has_started() const { return runtime_.has_value(); }
  // From now on, replies and launchers' packets go to `clients`. Until then they are dropped.
  void serve(LocalClients& clients) { clients_ = &clients; }

  NodeRuntime& runtime() { return *runtime_; }
  const NodeRuntime& runtime() const { return *runtime_; }
  const std::shared_ptr<const Topology>& topology() const { return topology_; }
  // Looks at the hardware again, and offers the GPUs that the machine has now.
  Result<> refresh_gpus();

  // `controller` is the controller's "HOST:PORT", or empty if there is no other node.
  void link_opened(std::string controller);
  void link_closed(const std::string& why);
  void receive(wire::ToNode message);
  // Whether the controller has welcomed the node on the present link.
  bool is_registered() const { return is_registered_; }
  // The node's address as the controller gives it to other nodes. Empty before the first welcome.
  const std::string& address() const { return address_; }

  // Takes a stream on which another node sends packets. The caller has checked who that node is.
  void accept_peer(std::unique_ptr<RpcStream> stream) { peers_->accept(std::move(stream)); }
  // Sends a packet from a shepherd or a launcher on its way. `owner` is the job's user.
  void route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet);

 private:
  void link_peers(Dialer& dialer);
  NodeRuntime::Callbacks runtime_callbacks();
  void deliver(JobId job, std::string_view secret, PacketView packet);

  Loop& loop_;
  ControllerLink controller_;
  Callbacks callbacks_;
  DeploymentRules rules_;
  HardwareRequest hardware_request_;
  std::shared_ptr<const Topology> topology_;
  LocalClients* clients_ = nullptr;
  std::optional<PeerLinks> peers_;
  std::optional<NodeRuntime> runtime_;
  bool is_registered_ = false;
  std::string address_;
  std::string controller_address_;
};

}  // namespace rankd
