#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "lib/controller/logic/deadlines.h"
#include "lib/controller/logic/job.h"
#include "lib/controller/logic/ledger.h"
#include "lib/controller/logic/node_questions.h"

namespace rankd {

struct StopOrder {
  v1::StopReason reason = v1::STOP_REASON_NONE;
  int signal = SIGTERM;
  std::string message;
  // The ranks get no grace period, and output that has not been read is dropped.
  bool force = false;
  // The job reached its idle limit, and not its wall time limit.
  bool idle = false;
};

// The jobs that have not been archived, and their lives from the launch on. Every change to a job
// is an event, which is stored, applied to the job's record and sent to the job's watchers.
class JobTable {
 public:
  JobTable(NodeTable& nodes, Ledger& ledger, Deadlines& deadlines, NodeQuestions& questions,
           Actions& actions, const int64_t& now_ns)
      : nodes_(nodes),
        ledger_(ledger),
        deadlines_(deadlines),
        questions_(questions),
        actions_(actions),
        now_ns_(now_ns) {}

  // `on_ending` may add to a job's result, just before the result is recorded.
  using EndingHook = std::function<void(const Job&, v1::JobResult&)>;
  void set_ending_hook(EndingHook on_ending) { on_ending_ = std::move(on_ending); }

  Result<Job*> restore(StoredJob stored);
  Job& create(const wire::JobHeader& header, const v1::JobSpec& spec, const v1::User& owner);
  void erase(JobId id);
  // Undoes the creation of a job that no node has been ordered to launch.
  void withdraw(JobId id);
  Job* find(JobId id);
  std::map<JobId, Job>& all() { return jobs_; }
  std::optional<JobId> find_key(uint32_t uid, const std::string& key) const;
  // The jobs that have ended or been withdrawn since the last call.
  std::vector<JobId> drain_ends() { return std::exchange(ends_, {}); }

  // For a spawned job, the job that the user submitted. Any other job is its own root.
  Job& root_of(const Job& job) {
    return jobs_.at(job.is_spawned() ? JobId(job.header.parent()) : job.id());
  }
  // The node's index in the job's plan. Gives nothing if the job is done on that node.
  std::optional<uint32_t> index_of(const Node& node, JobId job) const;
  // Adds a message for the node at `index` in the plan, for the caller to fill in. Null if the node
  // is out of contact or the job is done there.
  wire::JobOrder* order_for(const Job& job, uint32_t index);

  // The largest kind of release from the ledger since the last call.
  enum class Freed { kNothing, kOnOneNode, kWholeJob };
  Freed drain_freed() { return std::exchange(freed_, Freed::kNothing); }

  // Records why the job waits. Only the first reason, and a later reason of a new kind, make an
  // event.
  void note_waiting(Job& job, const std::string& reason, bool is_new_kind);
  // Adds a warning to the root job, whose watchers then show it.
  void warn(const Job& job, const std::string& warning);
  void note_stacks(Job& job, v1::Stacks stacks);
  void launch(Job& job, v1::Plan plan);
  // Sends a signal to the ranks of the job and of its spawned jobs. A node that is out of contact,
  // or has not been given the job yet, gets it later. `key` is the request's idempotency key.
  void signal(Job& job, int number, const std::string& key = {});
  // Orders the job and its spawned jobs to stop. A job that has not been launched ends at once.
  void stop(Job& job, const StopOrder& order);
  // Sends a launcher the addresses of the job's nodes.
  void route_launcher(const Job& job);

  void handle_report(Node& node, wire::JobReport& report);
  // Handles DeadlineId::Kind::kAnnouncement.
  void announce(Job& job);

  // What has changed about a node since it was last connected.
  struct Changed {
    bool address = false;
    bool boot = false;
  };
  // Brings a node that has just connected into agreement with the jobs' records.
  void reconcile(Node& node, const wire::Hello& hello, Changed changed);
  // For a node that is given up: ends its part of every job, and marks its ranks as lost.
  void write_off(Node& node, const std::string& why);
  // Call this when the store turns out to be an old copy. Any running job may have ended since the
  // copy was made. If a node later connects without such a job, the job's end is recorded as
  // unknown.
  void doubt_running_jobs();
  // Stops the jobs that cannot go on from a backup.
  void stop_for_restore();

 private:
  void append(Job& job, v1::JobEvent event);
  void enter(Job& job, v1::JobEvent& event);
  void tell_watchers(const Job& job);
  void order_all(const Job& job, const wire::Order& order);
  void repeat_signals(const Job& job, uint32_t index);
  void resume(Job& job, uint32_t index, bool node_has_it, bool rebooted);
  void doubt(Job& job);
  void end_unknown(Job& job, uint32_t index, bool node_lost);
  void reroute(Job& job, const Node& moved);
  void advance(Job& job, uint32_t index, wire::Report& report, int64_t loss_ns);
  void want_announcement(Job& job);
  void announce_deaths(Job& job);
  void announce_lost_nodes(Job& job);
  void end_if_done(Job& job);
  void end(Job& job);
  void index_nodes(const Job& job);
  void leave_node(JobId id, const Node& node);
  void start_time_limit(const Job& job);
  void recheck_idleness(const Job& job);

  NodeTable& nodes_;
  Ledger& ledger_;
  Deadlines& deadlines_;
  NodeQuestions& questions_;
  Actions& actions_;
  const int64_t& now_ns_;
  EndingHook on_ending_;
  std::map<JobId, Job> jobs_;
  // By user and idempotency key.
  std::map<std::pair<uint32_t, std::string>, JobId> keys_;
  std::vector<JobId> ends_;
  // Each node's index in the plan, for the jobs that are not done on it.
  std::map<std::pair<const Node*, JobId>, uint32_t> indexes_;
  Freed freed_ = Freed::kNothing;
};

}  // namespace rankd
