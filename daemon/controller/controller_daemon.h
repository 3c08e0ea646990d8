#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/controller/api_service.h"
#include "daemon/controller/backups.h"
#include "daemon/controller/heard_hosts.h"
#include "daemon/controller/issued_ids_keeper.h"
#include "daemon/controller/leadership.h"
#include "daemon/controller/metrics.h"
#include "daemon/controller/revocation_keeper.h"
#include "daemon/controller/roll_call.h"
#include "daemon/controller/starter_watch.h"
#include "daemon/controller/write_gate.h"
#include "lib/controller/logic/controller.h"
#include "lib/controller/store/accounting_file.h"
#include "lib/controller/store/committer.h"
#include "lib/controller/store/variable_eraser.h"
#include "lib/net/psk/node_stream.h"

namespace rankd {

// Hosts the Controller in a rankctld that serves: feeds it the nodes' streams and the API's calls,
// and carries out its actions.
class ControllerDaemon {
 public:
  // Every part lasts until the process exits.
  struct Parts {
    Loop& loop;
    const ControllerConfig& config;
    Rpc& rpc;
    // Null unless the configuration asks for metrics.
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
                     std::unique_ptr<RpcStream> stream);
  ClusterStats stats() { return controller_->stats(); }
  std::optional<size_t> count_heard_hosts() { return heard_hosts_.count(); }

 private:
  struct Link {
    NodeStream stream;
    // The name on the node's certificate.
    std::string holder;
    // A node is told the highest issued ids only after its Welcome, since its Hello must show the
    // ids that it remembered.
    bool is_welcomed = false;
    // The value of `id_changes_` when the node was last told the highest issued ids.
    uint64_t id_changes_told = 0;
  };

  ControllerDaemon(const Parts& parts, StoredState& state, std::unique_ptr<Store> reader,
                   std::unique_ptr<Store> writer);

  void open_accounting_file(const StoredState& state);
  ControllerSettings make_settings(const SiteLimits& limits);
  void add_revocations(Actions& actions);
  void handle_api_request(uint64_t client, const Caller& caller, const wire::Request& request);
  void handle_node_message(LinkId link, std::string_view bytes);
  void await_roll_call(LinkId link, const wire::Hello& hello, std::string_view bytes);
  void check_issued_ids_of(wire::Hello& hello);
  bool hold_at_gate(LinkId link, const wire::FromNode& message);
  void close_link(LinkId link);
  void note_commit(int64_t duration_ns, bool succeeded);
  void erase_environments(ClientId client);
  void flush_soon();
  void flush();
  void release(const Actions& committed);
  void send(const Actions::Message& message, bool more_follow = false);
  void answer(ClientId client, wire::Reply reply);

  Parts parts_;
  std::unique_ptr<Store> reader_;
  Committer committer_;
  WriteGate gate_{committer_};
  VariableEraser eraser_{parts_.loop, committer_};
  std::unique_ptr<Controller> controller_;
  ApiService api_;
  Backups backups_;
  std::optional<AccountingFile> accounting_;
  RevocationKeeper revocations_;
  RollCall roll_call_{parts_.loop};
  IssuedIdsKeeper issued_ids_;
  // Whether the store has yet to be given the cluster's name.
  bool is_unnamed_;
  uint64_t id_changes_ = 1;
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
