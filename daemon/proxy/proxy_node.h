#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/net/psk/keyed_rpc.h"
#include "lib/node/host/node_host.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// The node of a proxy, whether the lead or a member: a NodeHost that talks to the other proxies
// over TLS with the job's key, and that takes its jobs along when it ends.
class ProxyNode {
 public:
  struct Settings {
    Deployment deployment;
    std::string name;
    const wire::Invitation& invitation;
    // False for a lead whose host is not one of the job's.
    bool offers_cores = true;
  };

  // The lead takes a member's call. `address` is the member's IP address.
  using OnMember = std::function<void(const std::string& address, std::unique_ptr<RpcStream>)>;

  ProxyNode(Loop& loop, ControllerLink controller, NodeHost::Callbacks callbacks = {},
            OnMember on_member = nullptr);

  // The other proxies call on `listener`.
  Result<> start(const Settings& settings, Fd listener);

  // These four need start() to have succeeded.
  NodeHost& host() { return host_; }
  Dialer& dialer() { return *rpc_; }
  TlsKey& key() { return rpc_->key(); }
  // Like NodeHost::receive(), but drops a launch once the node is leaving.
  void receive(wire::ToNode message);

  // Whether no rank is left, and the controller either knows that or cannot be told.
  bool is_idle() const;
  // Kills the ranks, which are reported as lost for the reason `why`. Calls back once the node is
  // idle, or after 3 s.
  void leave(const std::string& why, Task on_left);

 private:
  void accept(const std::string& method, const std::string& address,
              std::unique_ptr<RpcStream> stream);
  void await_idle();

  Loop& loop_;
  OnMember on_member_;
  std::optional<KeyedRpc> rpc_;
  NodeHost host_;
  Task on_left_;
  int leaving_polls_ = 0;
  Timer leaving_timer_;
};

}  // namespace rankd
