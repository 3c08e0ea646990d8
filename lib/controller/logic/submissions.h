#pragma once

#include <cstdint>
#include <functional>

#include "lib/controller/logic/job_history.h"
#include "lib/controller/logic/job_queue.h"
#include "lib/controller/logic/rights.h"
#include "lib/controller/logic/watchers.h"

namespace rankd {

// Makes jobs: checks each request, gives the job its id and its secrets, and hands the job to the
// queue. A request with a known idempotency key gets the job that the key made before.
class Submissions {
 public:
  Submissions(const ControllerSettings& settings, Actions& actions, NodeTable& nodes,
              const Ledger& ledger, JobTable& jobs, JobQueue& queue, const Quotas& quotas,
              const Rights& rights, JobHistory& history, Watchers& watchers, uint64_t last_job)
      : settings_(settings),
        actions_(actions),
        nodes_(nodes),
        ledger_(ledger),
        jobs_(jobs),
        queue_(queue),
        quotas_(quotas),
        rights_(rights),
        history_(history),
        watchers_(watchers),
        last_job_(last_job) {}

  // For a job with no launcher, whose output is spooled on its nodes.
  Result<JobId> submit_detached(const Caller& caller, v1::SubmitJobRequest request);
  // Submits the job or finds it again, and makes the client its launcher.
  Result<> run(ClientId client, const Caller& caller, const wire::RunRequest& request);
  // For MPI_Comm_spawn. The new job may still be claiming its cores when this returns.
  Result<JobId> spawn(const Job& spawner, const wire::RankRequest& request);
  // Makes the next attempt of a detached job, which the caller must hand to the queue.
  Job& create_next_attempt(const Job& failed, const v1::JobSpec& spec);
  // For a dry run, which makes no job and holds nothing.
  Result<v1::PlanJobResponse> plan(const Caller& caller, const v1::PlanJobRequest& request);

  uint64_t last_job() const { return last_job_; }
  void skip_to(uint64_t last_job) { last_job_ = last_job; }

 private:
  // `parent` is the job of which the caller claims to be a rank, or 0. `on_created` is optional,
  // and sees a new job before the queue does.
  Result<JobId> submit(const Caller& caller, const v1::SubmitJobRequest& request, uint64_t parent,
                       const std::function<void(Job&)>& on_created);
  Job& create(wire::JobHeader header, const v1::JobSpec& spec, const v1::User& owner);

  const ControllerSettings& settings_;
  Actions& actions_;
  NodeTable& nodes_;
  const Ledger& ledger_;
  JobTable& jobs_;
  JobQueue& queue_;
  const Quotas& quotas_;
  const Rights& rights_;
  JobHistory& history_;
  Watchers& watchers_;
  uint64_t last_job_;
};

}  // namespace rankd
