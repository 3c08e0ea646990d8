#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/controller/logic/job_planner.h"
#include "lib/controller/logic/waiting_jobs.h"

namespace rankd {

// Takes jobs from submission to launch. The queue has the JobPlanner plan each job, and keeps the
// jobs that must wait in order of arrival. Before a launch, it has the nodes claim the cores
// host-wide and prepare the job. The queue is no scheduler: a job starts to wait only because its
// cores, GPUs or memory are held, and never overtakes an earlier job on the nodes that the earlier
// job wants. A waiting job also waits for nodes that are drained or down. Later jobs may pass a job
// that waits for such nodes, or whose user or group is at a limit.
class JobQueue {
 public:
  JobQueue(NodeTable& nodes, Ledger& ledger, Deadlines& deadlines, Allocations& allocations,
           JobTable& jobs, Quotas& quotas, Actions& actions, const int64_t& now_ns,
           const ControllerSettings& settings);

  // Plans a job that would come last in the queue. A resource manager's dry run has no `owner`.
  Result<v1::Plan> plan(const wire::JobHeader& header, const v1::JobSpec& spec,
                        const v1::User* owner);
  // The plan that the job would have if nothing were held.
  Result<v1::Plan> plan_idle(const wire::JobHeader& header, const v1::JobSpec& spec) {
    return planner_.plan_idle(header, spec);
  }
  // Whether the job waits for busy cores, rather than failing.
  static bool may_wait(const wire::JobHeader& header, const v1::JobSpec& spec);

  // Refuses a user who has too many jobs waiting.
  Result<> check_room(const v1::User& user);

  // Starts the job on the plan that plan() has just returned, or queues the job.
  void admit(Job& job, Result<v1::Plan> planned);
  // Adopts a job from the store, launched or not.
  void restore(const Job& job);
  bool is_claiming(JobId job) const { return queue_.contains(job) && !waiting_.contains(job); }
  // Call this when an allocation has been resized. Its jobs that have not started are planned anew.
  void reconsider(uint64_t allocation);
  // Call this when the site's limits have changed. Every job is counted again, since jobs without
  // limits are not counted.
  void apply_new_limits();
  // Plans the waiting jobs again. The cost depends on how many jobs start, and not on how many
  // wait.
  void retry();
  // Sets a rate-limited deadline for retry(). Use this after a change to one node, since thousands
  // of other nodes may be about to change too.
  void retry_soon();

  // Launches a job whose nodes have granted its claims, unless it is a retry that must still pause.
  // Also handles DeadlineId::Kind::kPause.
  void launch_if_ready(JobId id);
  void handle_answer(const Node& node, const wire::Claimed& answer);
  // Gives up the claims that were asked of a node that has gone.
  void node_gone(const Node& node);

 private:
  enum class WaitsFor { kCores, kNodes, kLimit };
  struct Entry {
    // While the job waits: the nodes that later jobs may not have.
    std::optional<std::set<std::string>> wanted;
    std::optional<WaitsFor> waits_for;
    // While the job's cores are being claimed: the plan, and the nodes that have not answered.
    std::optional<v1::Plan> plan;
    std::set<std::string> unanswered;
    uint64_t attempt = 0;
    // The nodes that could not prepare the job, and the last such node's reason.
    std::set<std::string> failed_on;
    std::string failure;
  };

  Result<> hold(const Job& job, const v1::Plan& plan);
  void enqueue(const Job& job);
  void remove(JobId id);
  void note_wait(Job& job, const std::string& reason, WaitsFor cause);
  void try_again(Job& job, Entry& entry);
  void claim(Job& job, Entry& entry, v1::Plan plan);
  void begin_holdover(const Job& job, const v1::Plan& plan);
  void plan_elsewhere(Job& job, Entry& entry, const Node& node, const std::string& failure);
  void give_up_claims(JobId id, Entry& entry);

  NodeTable& nodes_;
  Ledger& ledger_;
  Deadlines& deadlines_;
  JobTable& jobs_;
  Quotas& quotas_;
  Actions& actions_;
  const int64_t& now_ns_;
  bool standalone_;
  JobPlanner planner_;
  // `queue_` has the jobs that wait or claim their cores, and `waiting_` only the jobs that wait.
  std::map<JobId, Entry> queue_;
  WaitingJobs waiting_;
  RateLimit retries_;
  uint64_t last_attempt_ = 0;
};

}  // namespace rankd
