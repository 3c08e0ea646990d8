#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/controller/logic/allocations.h"
#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/quotas.h"
#include "lib/controller/logic/waiting_jobs.h"

namespace rankd {

// Takes jobs from submission to launch: plans each against the ledger, keeps those that must wait
// in arrival order, and first has nodes claim the cores host-wide and prepare the job. It is no
// scheduler: a job waits only because its cores, GPUs or memory are held, and never overtakes an
// earlier one on the nodes that one wants. Once it waits, it also waits for nodes that are drained
// or down. It lets others pass meanwhile, and also while its user or group is at a limit.
class JobQueue {
 public:
  JobQueue(NodeTable& nodes, Allocations& allocations, JobTable& jobs, Quotas& quotas,
           Actions& actions, const int64_t& now_ns, const ControllerSettings& settings)
      : nodes_(nodes),
        allocations_(allocations),
        jobs_(jobs),
        quotas_(quotas),
        actions_(actions),
        now_ns_(now_ns),
        standalone_(settings.standalone),
        has_many_users_(!settings.owner) {}

  // Plans a job that would come last in the queue. A resource manager's dry run has no `owner`.
  Result<v1::Plan> plan(const wire::JobHeader& header, const v1::JobSpec& spec,
                        const v1::User* owner);
  // Whether the job could start later, if not now.
  static bool is_busy(const Result<v1::Plan>& plan);
  // The plan that the job would have if nothing were held.
  Result<v1::Plan> plan_idle(const wire::JobHeader& header, const v1::JobSpec& spec);
  // Whether the job waits for busy cores, rather than failing.
  static bool may_wait(const wire::JobHeader& header, const v1::JobSpec& spec);

  // Refuses a user who has too many jobs waiting.
  Result<> check_room(const v1::User& user);

  // Starts a job on what plan() has just returned, or queues it.
  void admit(Job& job, Result<v1::Plan> planned);
  // Takes a job from the store, launched or not.
  void restore(const Job& job);
  bool is_claiming(JobId job) const { return queue_.contains(job) && !waiting_.contains(job); }
  // Call it when an allocation has other hosts, so that its jobs that have not started are planned
  // anew.
  void reconsider(uint64_t allocation);
  // Call it when the site's limits have changed, since only the jobs that had limits were counted.
  void apply_new_limits();
  // Tries the waiting jobs again. Its time depends on how many start, and not on how many wait.
  void retry();
  // Asks for a retry at retry_due_ns(). Use it for a change to one node, which thousands of others
  // may be about to make too.
  void retry_soon() { retries_.want(); }
  int64_t retry_due_ns() const { return queue_.empty() ? kNever : retries_.due_ns(); }

  void handle_answer(const Node& node, const wire::Claimed& answer);
  // Gives up the claims that were asked of a node that has gone.
  void node_gone(const Node& node);

 private:
  enum class WaitsFor { kCores, kNodes, kLimit };
  enum class Memory { kAsHeld, kAllFree };
  struct Entry {
    // While it waits: the nodes that it keeps later jobs from.
    std::optional<std::set<std::string>> wanted;
    std::optional<WaitsFor> waits_for;
    // While it claims: the plan, and the nodes that have not answered.
    std::optional<v1::Plan> plan;
    std::set<std::string> unanswered;
    uint64_t attempt = 0;
    // The nodes that could not prepare it, and what the last of them said.
    std::set<std::string> failed_on;
    std::string failure;
  };
  // For each wanted node and allocation, the first job that waits for it.
  using Waiters = std::map<std::pair<uint64_t, std::string>, JobId>;

  Result<v1::Plan> plan_in_turn(const wire::JobHeader& header, const v1::JobSpec& spec,
                                const v1::User* owner);
  Result<v1::Plan> within_limits(Result<v1::Plan> plan, const wire::JobHeader& header,
                                 const v1::JobSpec& spec, const v1::User* owner);
  Applicant applicant(const wire::JobHeader& header, std::set<JobId> enclosing_jobs) const;
  Result<ClusterOffer> offer(const wire::JobHeader& header, std::set<JobId> enclosing_jobs = {});
  Result<v1::Plan> plan_on(const wire::JobHeader& header, const v1::JobSpec& spec,
                           ClusterOffer offer, Memory memory = Memory::kAsHeld);
  std::set<JobId> enclosing_jobs(const wire::JobHeader& header);
  Result<v1::Plan> plan_within_parent(const wire::JobHeader& header, const v1::JobSpec& spec);
  Result<v1::Plan> plan_spawn(const wire::JobHeader& header, v1::JobSpec spec);
  Result<v1::Plan> plan_behind(const wire::JobHeader& header, const v1::JobSpec& spec);
  std::string missing_nodes(const Job& job);
  Result<> hold(const Job& job, const v1::Plan& plan);
  void enqueue(const Job& job);
  void remove(JobId id);
  void note_wait(Job& job, const std::string& reason, WaitsFor cause);
  bool has_free_core(const wire::JobHeader& header);
  void try_again(Job& job, Entry& entry);
  void add_waiter(const Job& job, const Entry& entry);
  void claim(Job& job, Entry& entry, v1::Plan plan);
  void plan_elsewhere(Job& job, Entry& entry, const Node& node, const std::string& failure);
  void give_up_claims(JobId id, Entry& entry);

  NodeTable& nodes_;
  Allocations& allocations_;
  JobTable& jobs_;
  Quotas& quotas_;
  Actions& actions_;
  const int64_t& now_ns_;
  bool standalone_;
  bool has_many_users_;
  // The jobs that wait or claim, and those of them that wait.
  std::map<JobId, Entry> queue_;
  WaitingJobs waiting_;
  Waiters waiters_;
  RateLimit retries_;
  uint64_t last_attempt_ = 0;
};

}  // namespace rankd
