// The controller's logic. It does no I/O and has no thread: its host feeds it what arrives, and
// carries out its Actions. rankctld, a standalone rankrun and the simulations all host it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lib/controller/logic/cluster_stats.h"
#include "lib/controller/logic/rank_request_server.h"
#include "lib/controller/logic/request_router.h"
#include "lib/controller/logic/time_limits.h"
#include "lib/model/job/refusal.h"

namespace rankd {

class Controller {
 public:
  // What the host has established about the other end of a link.
  struct Peer {
    // The node name on its certificate. "*" allows any, on a personal cluster.
    std::string name;
    bool login = false;
    // The address that it connects from.
    std::string host;
    // Set where the node is in this process, which saves writing and parsing its topology as XML.
    std::shared_ptr<const Topology> topology;
  };

  // Every stored node starts as silent, and every attached job as waiting for its rankrun.
  static Result<std::unique_ptr<Controller>> create(ControllerSettings settings, StoredState state,
                                                    Store* store);

  void link_opened(LinkId link, Peer peer);
  // Handles a node's message. Parts of it are moved out, and it may be on a protobuf arena.
  void receive(LinkId link, wire::FromNode& message);
  void link_closed(LinkId link);
  // For a host that knows that a node's daemon has gone for good. The node is marked down and its
  // ranks are lost, as they would be after the silence limit.
  void lose_node(const std::string& name, const std::string& why);

  // Takes those of the settings that a site can change while the controller runs. Running jobs go
  // on, and waiting ones are held to the new limits.
  void reconfigure(const ControllerSettings& settings);

  // For clients of the public API, whose link is kApiLink.
  void request(uint64_t client, const Caller& caller, const wire::Request& request);
  void client_gone(uint64_t client);

  // Enforces time limits. Call it after time_to_deadline_ns().
  void tick();
  int64_t time_to_deadline_ns() const { return next_deadline_ns_ - settings_.clock(); }

  // Gives what the calls above have decided since it was last called. Call it after each, or after
  // several.
  Actions drain_actions();
  // Whether the newest job's plan only awaits its nodes' claims. If the actions are put off for
  // that moment, its launch waits for one commit and not for two.
  bool expects_plan() const;
  // Gives only Actions::urgent, which is all that a ping causes.
  std::vector<Actions::Message> drain_urgent() { return std::exchange(actions_.urgent, {}); }
  // How long the actions for this message may be put off, so that those for the many like it share
  // their commit and their messages.
  int64_t batching_delay_ns(const wire::FromNode& message);
  // Makes one of Actions::messages ready to send. Call it just before, so that few are in memory.
  std::string serialize(const wire::ToNode& message);
  // Call this when the host cannot commit the `held` actions. Their clients are refused, and the
  // jobs that were submitted in them are taken out, as if they had never been.
  void commit_failed(std::deque<Actions>& held, const Error& error);
  // Call this once these jobs' ends are committed. They then leave memory, and the store answers
  // for them.
  void archived(std::span<const v1::JobSummary> jobs);

  // Takes evidence of the numbers that were once given out. If the store knows of fewer, it is new
  // or an old copy, and the numbers jump past any that can have been used.
  void handle_issued_ids(const wire::NumberMark& mark);

  // Takes revoked certificates that the host has found outside the store, and has stored itself.
  void restore_revoked(const std::vector<std::string>& ids) {
    administration_.restore_revoked(ids);
  }
  // Call this once the host has changed the stored events of jobs that have ended.
  void history_changed() { history_.forget_loaded(); }

  // For the log. Empty before the link's node has said who it is.
  std::string_view node_name(LinkId link) const;

  ClusterStats stats() { return collect_stats(nodes_, jobs_, settings_.clock()); }
  std::vector<int64_t> waits_ns(const Changes& changes) { return collect_waits(jobs_, changes); }

 private:
  struct Link {
    Peer peer;
    // The node at the other end. It is null until that has sent its Hello.
    Node* node = nullptr;
    int64_t greeted_ns = 0;
  };

  Controller(ControllerSettings settings, uint64_t last_job, Store* store);

  Result<> greet(LinkId id, Link& link, wire::Hello hello);
  void handle_foreign_claims(Node& node, const wire::ForeignClaims& claims);
  void handle_gpu_change(Node& node, const wire::GpusChanged& change);
  void handle_unreachable(const Node& from, const wire::Unreachable& news);
  void handle_shepherd_request(const Node& node, wire::JobRankRequest message);
  void forget_client(ClientId client);
  void disconnect(LinkId id);
  void mark_down(Node& node, const std::string& why);
  void skip_numbers(const wire::NumberMark& mark);
  void resume_from_backup(const wire::NumberMark& made);
  void add_records();
  void settle();
  void excuse_own_absence();
  void excuse_awaited_nodes();
  bool is_due(int64_t deadline_ns);

  ControllerSettings settings_;
  int64_t now_ns_;
  int64_t next_deadline_ns_;
  int64_t last_tick_ns_;
  int64_t returns_since_tick_ = 0;
  Actions actions_;
  NodeTable nodes_;
  Allocations allocations_{nodes_, actions_, now_ns_};
  JobTable jobs_{nodes_, actions_, now_ns_};
  Quotas quotas_{settings_.limits, nodes_};
  JobQueue queue_;
  Rights rights_{settings_, nodes_, allocations_, jobs_};
  JobHistory history_;
  Watchers watchers_{settings_, now_ns_, actions_, jobs_};
  Submissions submissions_;
  Administration administration_{actions_, nodes_, allocations_, jobs_, queue_, history_};
  SpoolReads spool_reads_{actions_, nodes_};
  Samplings samplings_{jobs_, nodes_, now_ns_};
  TimeLimits time_limits_{jobs_, samplings_, now_ns_};
  ExecRelay exec_relay_{jobs_, nodes_, actions_, now_ns_};
  RequestRouter requests_{{settings_, actions_, nodes_, allocations_, jobs_, rights_, history_,
                           watchers_, submissions_, administration_, spool_reads_, samplings_,
                           exec_relay_}};
  RankRequestServer rank_requests_{jobs_, submissions_, actions_, now_ns_};
  std::map<LinkId, Link> links_;
};

}  // namespace rankd
