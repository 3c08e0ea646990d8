#include "lib/controller/logic/restarts.h"

#include "lib/model/job/exit_status.h"
#include "lib/model/job/retry_policy.h"

namespace rankd {
namespace {

// rankrun writes the failed attempt's output before it submits the next, and may have gone.
constexpr int64_t kHoldoverTime = 5 * kSecond;

// After a restore from a backup, the job may have run again already, and its variables are lost.
bool is_from_backup(const Job& job, const v1::JobResult& result) {
  return job.lacks_variables || result.unknown_end() || result.message() == kStoppedByRestore;
}

// Retries do not let a run keep its cores from waiting jobs for longer than the site allows a job.
bool has_had_its_time(const Job& job, const v1::JobSpec& next) {
  return job.header.longest_ms() != 0 &&
         next.restarts().history().elapsed_ms() >= job.header.longest_ms();
}

}  // namespace

void Restarts::handle_ending(const Job& job, v1::JobResult& result) {
  const v1::JobSpec& spec = job.record.spec();
  RetryDecision decision;
  if (spec.has_restarts() && (spec.detached() || !spec.has_task())) {
    // The policy reads how long the job has run from the record of its end.
    JobRecord ended = job.record;
    v1::JobEvent end;
    end.set_time_ns(now_ns_);
    *end.mutable_ended() = result;
    ended.apply(end);
    decision = decide_retry(spec, ended, result);
  }
  if (decision.next && spec.detached() && is_from_backup(job, result))
    decision = {std::nullopt, "the job is not run again, because the store has been restored"};
  result.set_retry_decision(decision.reason);
  if (decision.next && !has_had_its_time(job, *decision.next)) {
    deadlines_.set({DeadlineId::Kind::kHoldover, job.id().value}, now_ns_ + kHoldoverTime);
  } else {
    ledger_.end_holdover(job.id());
  }
  if (!decision.next || !spec.detached()) return;
  new_attempts_.push_back(submissions_.create_next_attempt(job, *decision.next).id());
  result.set_next_job(new_attempts_.back().value);
}

bool Restarts::admit_new_attempts() {
  const std::vector<JobId> attempts = std::exchange(new_attempts_, {});
  for (const JobId id : attempts) {
    Job* job = jobs_.find(id);
    if (job == nullptr || job->ended()) continue;
    queue_.admit(*job, queue_.plan(job->header, job->record.spec(), &job->record.owner()));
  }
  return !attempts.empty();
}

}  // namespace rankd
