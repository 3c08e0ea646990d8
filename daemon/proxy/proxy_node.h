#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/net/psk/keyed_rpc.h"
#include "lib/node/routing/peer_links.h"
#include "lib/node/supervise/node_runtime.h"

namespace rankd {

// A member's call to the lead.
inline constexpr const char* kJoinMethod = "join";

// What the lead and the members have in common: a host's node, and its links to the others.
class ProxyNode {
 public:
  struct Settings {
    std::string name;
    std::string key;
    // "HOST:PORT".
    std::string lead;
    bool is_lead = false;
    bool offers_cores = true;
    bool needs_gpus = false;
  };

  struct Callbacks {
    std::function<void(wire::FromNode)> send;
    std::function<void()> reset_link;
    // Only the lead has these two.
    std::function<void(JobId, std::string_view secret, PacketView)> to_launcher;
    std::function<void(const std::string& address, std::unique_ptr<RpcStream>)> on_member;
  };

  ProxyNode(Loop& loop, Callbacks callbacks);

  // The other proxies call on `listener`.
  Result<> start(Settings settings, Fd listener);

  // These are for after start().
  NodeRuntime& runtime() { return *runtime_; }
  Dialer& dialer() { return *rpc_; }
  const std::shared_ptr<const Topology>& topology() const { return topology_; }
  bool is_registered() const { return is_registered_; }
  void link_closed();
  void receive(wire::ToNode message);
  void route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet);

  // Whether no rank is left, and the controller knows that or cannot be told.
  bool is_idle() const;
  // Kills the ranks, which are reported as lost. Calls back once it is idle, or has waited enough.
  void leave(const std::string& why, Task on_left);

 private:
  void accept(const std::string& method, const std::string& address,
              std::unique_ptr<RpcStream> stream);
  void dispatch(JobId job, std::string_view secret, PacketView packet);
  void await_idle();

  Loop& loop_;
  Callbacks callbacks_;
  Settings settings_;
  std::shared_ptr<const Topology> topology_;
  std::optional<KeyedRpc> rpc_;
  std::optional<PeerLinks> peers_;
  std::optional<NodeRuntime> runtime_;
  bool is_registered_ = false;
  // This node's address, as routes have it.
  std::string address_;
  Task on_left_;
  int leaving_polls_ = 0;
  Timer leaving_timer_;
};

}  // namespace rankd
