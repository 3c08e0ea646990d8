#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/controller/api_service.h"
#include "daemon/controller/backups.h"
#include "daemon/controller/heard_hosts.h"
#include "daemon/controller/leadership.h"
#include "daemon/controller/metrics.h"
#include "daemon/controller/starter_watch.h"
#include "lib/controller/logic/controller.h"
#include "lib/controller/store/accounting_file.h"
#include "lib/controller/store/committer.h"
#include "lib/net/psk/node_stream.h"
#include "lib/service/daemon/mark_file.h"

namespace rankd {

// Hosts the Controller in a rankctld that serves: feeds it the nodes' streams and the API's calls,
// and carries out its actions.
class ControllerDaemon {
 public:
  // All of it lasts until the process exits.
  struct Parts {
    Loop& loop;
    const ControllerConfig& config;
    Rpc& rpc;
    // Null unless they are wanted.
    Metrics* metrics = nullptr;
    // Null and 0 where there can be no standby.
    const Leadership* leadership = nullptr;
    uint64_t epoch = 0;
  };

  // The result is never destroyed.
  static Result<ControllerDaemon*> start(const Parts& parts, const SiteLimits& limits,
                                         std::unique_ptr<Store> reader,
                                         std::unique_ptr<Store> writer);

  // Call this once `Parts::config` has been reloaded.
  void reconfigure(const SiteLimits& limits);

  void accept_node(const RpcPeer& peer, std::unique_ptr<RpcStream> stream);
  void accept_caller(const std::string& method, const RpcPeer& peer,
                     std::unique_ptr<RpcStream> stream) {
    api_.accept(method, peer, std::move(stream));
  }
  ClusterStats stats() { return controller_->stats(); }
  std::optional<size_t> count_heard_hosts() { return heard_hosts_.count(); }

 private:
  struct Link {
    NodeStream stream;
    // The value of `mark_changes_` when its node was last told the mark.
    uint64_t mark_told = 0;
  };

  ControllerDaemon(const Parts& parts, std::unique_ptr<Store> reader,
                   std::unique_ptr<Store> writer);

  ControllerSettings make_settings(const SiteLimits& limits) const;
  void take_from_node(LinkId link, std::string_view bytes);
  void close_link(LinkId link);
  void note_commit(int64_t duration_ns, bool succeeded);
  void note_accounted(std::vector<JobId> jobs);
  void flush_soon();
  void flush();
  void release(const Actions& committed);
  void raise_mark(const Changes& committed);
  void send(const Actions::Message& message, bool more_follow = false);
  void answer(ClientId client, wire::Reply reply);

  Parts parts_;
  std::unique_ptr<Store> reader_;
  Committer committer_;
  std::unique_ptr<Controller> controller_;
  ApiService api_;
  Backups backups_;
  std::optional<AccountingFile> accounting_;
  MarkFile marks_;
  uint64_t mark_changes_ = 1;
  bool healthy_ = true;
  LinkId last_link_;
  std::map<LinkId, Link> links_;
  HeardHosts heard_hosts_;
  // Only for a personal cluster.
  std::optional<StarterWatch> starters_;
  bool flush_posted_ = false;
  Timer flush_timer_;
  Timer deadline_;
};

}  // namespace rankd
