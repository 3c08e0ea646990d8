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
#include "lib/controller/logic/restarts.h"
#include "lib/controller/logic/silence_watch.h"
#include "lib/controller/logic/time_limits.h"
#include "lib/model/job/refusal.h"

namespace rankd {

class Controller {
 public:
  // What the host has established about the other end of a link.
  struct Peer {
    // The node name on the peer's certificate. "*" allows any name, on a personal cluster.
    std::string name;
    // The certificate is a login node's.
    bool login = false;
    // The address that the peer connects from.
    std::string host;
    // Set where the node is in this process, which saves writing and parsing its topology as XML.
    std::shared_ptr<const Topology> topology;
  };

  // Every stored node starts as out of contact, and every job that is not detached as waiting for
  // its rankrun. The controller only reads `store`, for ended jobs; its writes are among the
  // Actions.
  static Result<std::unique_ptr<Controller>> create(ControllerSettings settings, StoredState state,
                                                    Store* store);

  void link_opened(LinkId link, Peer peer);
  // Handles a node's message, which may be on a protobuf arena. Parts of the message are moved out.
  void receive(LinkId link, wire::FromNode& message);
  void link_closed(LinkId link);
  // For a host that knows that a node's daemon has gone for good. The node is marked down and its
  // ranks are lost, as they would be after the silence limit.
  void lose_node(const std::string& name, const std::string& why);

  // Adopts the settings that a site can change while the controller runs. Running jobs go on, and
  // waiting jobs are held to the new limits.
  void reconfigure(const ControllerSettings& settings);

  // For clients of the public API. Replies to them are addressed to the link kApiLink.
  void request(uint64_t client, const Caller& caller, const wire::Request& request);
  void client_gone(uint64_t client);

  // Handles the deadlines that are due. Call this once time_to_deadline_ns() has passed, and ask
  // for that time again after every other call.
  void tick();
  int64_t time_to_deadline_ns() const { return deadlines_.next_ns() - settings_.clock(); }

  // Gives what the controller has decided since the last call. The host may call this after each
  // input, or after several.
  Actions drain_actions();
  // Whether the newest job waits only for its nodes to answer the urgent orders to claim its cores,
  // or if nothing has happened but that attached jobs have begun to wait. If the host delays
  // drain_actions() a moment, one commit may store the job, its plan and the end that made room.
  bool expects_plan();
  // Gives only Actions::urgent, the messages that need not wait for a commit.
  std::vector<Actions::Message> drain_urgent() { return std::exchange(actions_.urgent, {}); }
  // How long the host may delay the actions that this message causes, so that many similar messages
  // share one commit and one set of replies.
  int64_t batching_delay_ns(const wire::FromNode& message);
  // Serializes one of Actions::messages. A launch order there lacks the job's spec and plan, which
  // this adds. Call it just before sending, so that few complete launch orders are in memory at
  // once.
  std::string serialize(const wire::ToNode& message);
  // Call this when the host cannot commit `held`, the actions that it has drained and not carried
  // out. The clients that wait for those actions are refused, and the jobs submitted in them are
  // withdrawn without a trace.
  void commit_failed(std::deque<Actions>& held, const Error& error);
  // Call this once these jobs' ends are committed. The jobs then leave memory, and later requests
  // about them are answered from the store.
  void archived(std::span<const v1::JobSummary> jobs);

  // Takes the highest ids of jobs and allocations that a node or the state folder remembers. If the
  // store's ids are lower, the store is new or an old copy, and new ids jump past any that can have
  // been issued.
  void handle_issued_ids(const wire::IssuedIds& issued);

  // Adds revoked certificates that the host has found outside the store. The host stores them
  // itself.
  void restore_revoked(const std::vector<std::string>& ids) {
    administration_.restore_revoked(ids);
  }
  // Call this once the host has changed the stored events of ended jobs, as by erasing their
  // environments.
  void history_changed() { history_.forget_loaded(); }

  // For the log. Empty until the link's node has sent its Hello.
  std::string_view node_name(LinkId link) const;

  ClusterStats stats() { return collect_stats(nodes_, ledger_, jobs_, settings_.clock()); }
  // For the metrics: how long each job that these changes start has waited in the queue.
  std::vector<int64_t> waits_ns(const Changes& changes) { return collect_waits(jobs_, changes); }

 private:
  struct Link {
    Peer peer;
    // The node at the other end. Null until the node has sent its Hello.
    Node* node = nullptr;
    int64_t greeted_ns = 0;
  };

  Controller(ControllerSettings settings, uint64_t last_job, Store* store);

  Result<> greet(LinkId id, Link& link, wire::Hello hello);
  void handle_foreign_claims(Node& node, const wire::ForeignClaims& claims);
  void handle_gpu_change(Node& node, const wire::GpusChanged& change);
  void handle_unreachable(const Node& from, const wire::Unreachable& report);
  void handle_shepherd_request(const Node& node, wire::JobRankRequest& message);
  void forget_client(ClientId client);
  void disconnect(LinkId id);
  void mark_down(Node& node, const std::string& why);
  void skip_numbers(const wire::IssuedIds& issued);
  void resume_from_backup(const wire::IssuedIds& made);
  void add_records();
  void settle();
  void handle_deadline(DeadlineId due);

  ControllerSettings settings_;
  int64_t now_ns_;
  Actions actions_;
  Deadlines deadlines_{now_ns_};
  NodeQuestions questions_{now_ns_};
  NodeTable nodes_;
  Ledger ledger_{nodes_};
  Allocations allocations_{nodes_, ledger_, deadlines_, actions_, now_ns_};
  JobTable jobs_{nodes_, ledger_, deadlines_, questions_, actions_, now_ns_};
  Quotas quotas_{settings_.limits, ledger_};
  JobQueue queue_;
  Rights rights_{settings_, nodes_, ledger_, allocations_, jobs_};
  JobHistory history_;
  Watchers watchers_{settings_, now_ns_, deadlines_, actions_, jobs_};
  SilenceWatch silence_{settings_, now_ns_,      deadlines_, actions_,
                        nodes_,    allocations_, jobs_,      watchers_};
  Submissions submissions_;
  Restarts restarts_{now_ns_, deadlines_, ledger_, jobs_, queue_, submissions_};
  Administration administration_{actions_, nodes_, ledger_, allocations_, jobs_, queue_, history_};
  SpoolReads spool_reads_{actions_, nodes_, questions_};
  Samplings samplings_{jobs_, nodes_, questions_, deadlines_, now_ns_};
  TimeLimits time_limits_{jobs_, samplings_, deadlines_, now_ns_};
  ExecRelay exec_relay_{jobs_, nodes_, questions_, actions_};
  RequestRouter requests_{{settings_, actions_, nodes_, ledger_, allocations_, jobs_, rights_,
                           history_, watchers_, submissions_, administration_, spool_reads_,
                           samplings_, exec_relay_}};
  RankRequestServer rank_requests_{jobs_,      nodes_,   submissions_, questions_,
                                   deadlines_, actions_, now_ns_};
  std::map<LinkId, Link> links_;
};

}  // namespace rankd
