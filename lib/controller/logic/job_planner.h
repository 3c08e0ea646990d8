#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "lib/controller/logic/allocations.h"
#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/quotas.h"

namespace rankd {

// Whether a job that could not be planned now could start later.
bool is_busy(const Result<v1::Plan>& plan);

// Decides what the cluster can offer a job, and has the placement library plan the job on that
// offer. The offer leaves out what the ledger holds, what earlier jobs wait for, and what lies
// outside the job's allocation or parent. The planner changes nothing in the ledger.
class JobPlanner {
 public:
  // Whether a node has already failed to prepare a job.
  using FailureCheck = std::function<bool(JobId, const std::string& node)>;

  JobPlanner(NodeTable& nodes, Ledger& ledger, Allocations& allocations, JobTable& jobs,
             Quotas& quotas, const ControllerSettings& settings, FailureCheck has_failed_on)
      : nodes_(nodes),
        ledger_(ledger),
        allocations_(allocations),
        jobs_(jobs),
        quotas_(quotas),
        standalone_(settings.standalone),
        has_many_users_(!settings.owner),
        has_failed_on_(std::move(has_failed_on)) {}

  // Plans a job that comes after the waiters so far. A resource manager's dry run has no `owner`.
  Result<v1::Plan> plan(const wire::JobHeader& header, const v1::JobSpec& spec,
                        const v1::User* owner);
  // The plan that the job would have if nothing were held.
  Result<v1::Plan> plan_idle(const wire::JobHeader& header, const v1::JobSpec& spec);
  // Whether a job that comes after the waiters so far could get any core.
  bool has_free_core(const wire::JobHeader& header);
  // The nodes whose absence keeps the job from running, such as "n[1-2] is drained". Empty if the
  // job could not run with every node in service either.
  std::string missing_nodes(const Job& job);

  // Keeps these hosts from the jobs that are planned after this one.
  void add_waiter(const Job& job, const std::set<std::string>& hosts);
  void clear_waiters() { waiters_.clear(); }

 private:
  enum class Memory { kAsHeld, kAllFree };

  Result<v1::Plan> within_limits(Result<v1::Plan> plan, const wire::JobHeader& header,
                                 const v1::JobSpec& spec, const v1::User* owner);
  Applicant applicant(const wire::JobHeader& header, std::set<JobId> enclosing_jobs) const;
  Result<ClusterOffer> offer(const wire::JobHeader& header, std::set<JobId> enclosing_jobs = {},
                             JobId previous_attempt = {});
  Result<v1::Plan> plan_on(const wire::JobHeader& header, const v1::JobSpec& spec,
                           ClusterOffer offer, Memory memory = Memory::kAsHeld);
  std::set<JobId> enclosing_jobs(const wire::JobHeader& header);
  Result<v1::Plan> plan_within_parent(const wire::JobHeader& header, const v1::JobSpec& spec);
  Result<v1::Plan> plan_spawn(const wire::JobHeader& header, v1::JobSpec spec);
  Result<v1::Plan> plan_behind(const wire::JobHeader& header, const v1::JobSpec& spec);

  NodeTable& nodes_;
  Ledger& ledger_;
  Allocations& allocations_;
  JobTable& jobs_;
  Quotas& quotas_;
  bool standalone_;
  bool has_many_users_;
  FailureCheck has_failed_on_;
  // For each allocation and node, the first job that waits for that node.
  std::map<std::pair<uint64_t, std::string>, JobId> waiters_;
};

}  // namespace rankd
