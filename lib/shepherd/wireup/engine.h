// The wire-up of one job on one node: its ranks' phases, their key-value data, collectives, names
// and spawns. The engine knows no socket and no PMIx type. Each protocol that ranks speak is a thin
// adapter that calls the engine, and the simulation runs the engine unchanged.
//
// Operations within the job travel over the job's tree of nodes, in an Exchange. Operations that
// involve another job are requests to the controller. Either way, each call's `done` is called
// exactly once, perhaps before the call returns.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/net/channel/exchange.h"
#include "lib/net/channel/pending_requests.h"
#include "lib/shepherd/wireup/collective_timeouts.h"
#include "lib/shepherd/wireup/job_map.h"
#include "lib/shepherd/wireup/key_value_store.h"
#include "lib/shepherd/wireup/rank_phases.h"
#include "lib/shepherd/wireup/served_fetches.h"

namespace rankd {

// A set of ranks of one or more jobs, by namespace. An empty optional means all of that job's
// ranks.
using ProcessSet = std::map<std::string, std::optional<RankSet>>;

// Owns the phases, the key-value store and the open operations. All calls and callbacks must be on
// one thread, and the map must outlive the engine.
class WireupEngine {
 public:
  // What the engine needs of the process that it runs in.
  struct Host {
    // A monotonic clock, in nanoseconds.
    std::function<int64_t()> clock;
    // Asks for tick() to be called after this delay. It replaces any earlier request.
    std::function<void(int64_t delay_ns)> set_timer;
    // Sends a packet to another node of the job. The packet may be lost.
    std::function<void(const PacketView&)> transmit;
    // Sends a request to the controller. If the request may have been lost, the host must call
    // controller_lost(), but not from inside this callback.
    std::function<void(const wire::RankRequest&)> send;

    // The first of this node's ranks has connected.
    std::function<void()> on_first_connection;
    std::function<void()> on_phase_change;
    std::function<void(Rank, int code, std::string_view message, int64_t time_ns)> on_abort;
    // Adds to a local rank's output.
    std::function<void(Rank, v1::Stream, std::string_view text)> write_output;
    std::function<void(Rank, int signal)> signal_rank;
    // Reports an error after which the job cannot go on.
    std::function<void(const Error&)> fail_job;
    // Writes the machine's topology as hwloc XML where the ranks can read it, and gives the path.
    std::function<Result<std::string>()> write_topology = [] { return fail("there is none"); };
  };

  // What the engine needs of a protocol whose server keeps the ranks' data itself, as PMIx's does.
  struct DataServer {
    // Reads a local rank's data, and answers once the rank has committed it.
    std::function<void(Rank, Exchange::FetchDone)> read_data;
    // Reports ranks that have died, in a job that goes on without them. Each rank is reported once.
    std::function<void(const RankSet&)> on_deaths;
    // Delivers an event from a rank on another node, of this job or of a job related to it by
    // spawning.
    std::function<void(const wire::RankRequest::Event&)> on_event;
    // Describes another job, once, before the `done` of the first call that involves it.
    std::function<void(const JobMap&)> on_other_job;
  };

  struct Gathered {
    // Every node's contribution, in no set order.
    std::string data;
    // Only from group(): the same for all members, and different for every group of the cluster.
    uint64_t context_id = 0;
  };

  template <typename T = void>
  using Done = std::function<void(Result<T>)>;

  WireupEngine(const JobMap& map, Host host);
  WireupEngine(const WireupEngine&) = delete;

  // Connects the data server. Call this before any rank starts.
  void attach(DataServer server) { server_ = std::move(server); }

  const JobMap& map() const { return map_; }
  const RankPhases& phases() const { return phases_; }
  KeyValueStore& store() { return store_; }
  Result<std::string> write_topology() const { return host_.write_topology(); }

  //
  // ---- Calls from the protocols' adapters. The calling Rank must be on this node. ----

  void connected(Rank rank);
  // Calls `go_on` when ranks may leave their library's initialization. That is at once, unless the
  // job is held there for a debugger, in which case it is at the job's SIGCONT.
  void when_released(std::function<void()> go_on);
  void finalized(Rank rank);
  void aborted(Rank rank, int code, std::string_view message, int64_t time_ns) const;
  // Stops the job, because the rank has sent something that its protocol does not allow.
  void reject(Rank rank, const Error& why) const;
  void log(Rank rank, v1::Stream stream, std::string_view text) const;

  // One rank enters a barrier of the whole job, after which store() has every node's keys and
  // values.
  void barrier(Done<> done) { barrier(map_.all_ranks(), 0, std::move(done)); }
  // The same for some of the job's ranks, of which the caller must be one. Barriers with different
  // tags may be open at once.
  void barrier(const RankSet& members, uint32_t tag, Done<> done);
  // Enters this node into a collective. The caller gathers the local ranks among `members`, and
  // calls this once for all of them. Collectives with the same `purpose`, a word that names their
  // kind, and members are matched in order. Fails with kRankDied if a member in this job has died,
  // and with kTimedOut after `timeout_s` unless that is 0.
  void collective(std::string_view purpose, const ProcessSet& members, std::string data,
                  Done<Gathered> done, uint32_t timeout_s = 0);
  // Call this in place of collective() if a local member is dying and will never enter. This node
  // then contributes nothing, so the collective cannot pass on any node. It fails only once the
  // controller has announced the death, so that the rank that died is the job's first failure.
  void hold_collective(std::string_view purpose, const ProcessSet& members, Done<Gathered> done,
                       uint32_t timeout_s);
  // A collective that also gets a context id, which only the controller can give.
  void group(std::string_view purpose, const ProcessSet& members, std::string data,
             Done<Gathered> done, uint32_t timeout_s = 0);

  struct Fetched {
    // The status from the server that holds the data, or one of the statuses in exchange.h.
    int status = 0;
    std::string data;
  };
  // Gets the data that a rank on another node, or of another job, has committed.
  void fetch(const wire::Process& process, Done<Fetched> done,
             const wire::AwaitedKey& awaited = {});

  void publish(Rank rank, wire::RankRequest::Publish names, Done<> done);
  void look_up(Rank rank, wire::RankRequest::Lookup keys, Done<std::vector<wire::Name>> done);
  void unpublish(Rank rank, wire::RankRequest::Unpublish keys, Done<> done);

  // Spawns a job, and passes its namespace to `done`. `apps` has the error if the adapter could not
  // parse the request. Any failure is also explained on the rank's stderr, since an MPI library
  // would show only a number.
  void spawn(Rank rank, Result<wire::RankRequest::Spawn> apps, Done<std::string> done);
  // Forwards an event to the other nodes of this job, and of the jobs related to it by spawning.
  void notify(Rank rank, wire::RankRequest::Event event);
  void signal(Rank rank, const ProcessSet& targets, int number, Done<> done);
  // Lists the PMIx namespaces of the user's jobs, and the ranks of `name_space` unless that is
  // empty.
  void survey(Rank rank, const std::string& name_space, Done<wire::Answer> done);

  //
  // ---- Calls from the process that hosts the engine. ----

  void rank_ended(Rank rank);
  // Handles the controller's orders that concern wire-up, and ignores the others.
  void handle_order(const wire::Order& order);
  void handle_packet(const PacketView& packet);
  // Says that the link to the controller has broken, so that unanswered requests are lost.
  void controller_lost();
  void tick();

 private:
  // A collective within this job. A member's death fails it, whatever the Exchange does later.
  struct OpenCollective {
    RankSet members;
    Done<Gathered> done;
  };

  std::optional<RankSet> ranks_of_this_job(const ProcessSet& processes) const;
  std::optional<Done<Gathered>> limit_time(std::string_view purpose, const ProcessSet& members,
                                           uint32_t timeout_s, Done<Gathered> done);
  void fence(std::string_view purpose, RankSet members, std::string_view data, Done<Gathered> done);
  void close(const std::shared_ptr<OpenCollective>& open, Result<Gathered> result);
  Result<> handle_losses(const wire::Order& order);
  void handle_deaths(const RankSet& dead);
  void handle_relayed(const wire::RankRequest& request);
  void fetch_from_other_job(const wire::Process& process, const wire::AwaitedKey& awaited,
                            Done<Fetched> done);
  void serve_fetch(Rank rank, const wire::AwaitedKey& awaited, Exchange::FetchDone done);
  void send_request(Rank rank, wire::RankRequest request, Done<wire::Answer> done);
  void request_without_result(Rank rank, wire::RankRequest request, Done<> done);
  void introduce_jobs(const wire::Answer& answer);
  void give_up_controller() const;
  void wake_by(int64_t time_ns);

  const JobMap& map_;
  Host host_;
  DataServer server_;
  RankPhases phases_;
  KeyValueStore store_;
  Exchange exchange_;
  PendingRequests requests_;
  ServedFetches served_fetches_;
  CollectiveTimeouts<Gathered> timeouts_;

  // The local ranks that wait for others on this node to enter a barrier, by its members and tag.
  std::map<std::pair<RankSet, uint32_t>, std::vector<Done<>>> in_barrier_;
  std::list<std::shared_ptr<OpenCollective>> collectives_;
  RankSet dead_;
  std::set<std::string> known_jobs_;
  // Whether this job has spawned another or was spawned. If so, other jobs' ranks may be waiting
  // for this job's requests, so this job fails if it gives up waiting for the controller.
  bool has_family_;
  bool is_held_;
  std::vector<std::function<void()>> awaiting_release_;
  int64_t timer_ns_ = kNever;
};

}  // namespace rankd
