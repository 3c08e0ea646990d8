#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/controller/api_service.h"
#include "daemon/controller/metrics.h"
#include "daemon/controller/reflection_service.h"
#include "lib/control/controller.h"
#include "lib/service/daemon_certificates.h"
#include "lib/store/committer.h"

namespace rankd {

// Hosts the Controller in rankctld: feeds it the nodes' streams and the API's calls, and carries
// out its actions.
class ControllerDaemon {
 public:
  // Returns once it serves, which it does until the process exits.
  static Result<> start(Loop& loop, const ControllerConfig& config);

 private:
  ControllerDaemon(Loop& loop, const ControllerConfig& config, Fd lock,
                   std::unique_ptr<Store> reader, std::unique_ptr<Store> writer);

  void accept_node(const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void take_from_node(LinkId link, std::string_view bytes);
  void note_commit(int64_t duration_ns, bool succeeded);
  void flush_soon();
  void flush();
  void release(Actions committed);
  void send(const Actions::Message& message);
  void refuse_client(ClientId client, const Error& error);

  Loop& loop_;
  Fd lock_;
  std::unique_ptr<Store> reader_;
  Committer committer_;
  std::unique_ptr<Controller> controller_;
  std::unique_ptr<Rpc> rpc_;
  std::optional<CertificateWatch> certificate_watch_;
  ApiService api_;
  ReflectionService reflection_{ApiService::descriptor()};
  // Null unless they are wanted.
  std::unique_ptr<Metrics> metrics_;
  bool healthy_ = true;
  LinkId last_link_;
  std::map<LinkId, std::unique_ptr<RpcStream>> links_;
  bool flush_posted_ = false;
  Timer flush_timer_;
  Timer deadline_;
};

}  // namespace rankd
