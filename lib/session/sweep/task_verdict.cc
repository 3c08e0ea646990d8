#include "lib/session/sweep/task_verdict.h"

#include "lib/base/core/time.h"
#include "lib/base/os/signals.h"
#include "lib/model/job/attempts.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/job_text.h"

namespace rankd {
namespace {

// Whether the ranks were signalled by their host, as happens to every process when a host shuts
// down.
bool was_signaled_by_host(const JobRecord& job, const v1::JobResult& verdict) {
  if (job.was_signaled()) return false;
  if (!verdict.has_cause()) return !job.first_stop() && find_warning(job) != 0;
  // A rank that has called MPI_Abort may live to get the signal that stops its job.
  const v1::RankEnd& cause = verdict.cause().end();
  return cause.warned_by() != 0 && cause.outcome() != v1::OUTCOME_ABORTED;
}

// A time limit counts from the job's plan. If the controller is away before the nodes have their
// orders, most or all of the time passes before any rank runs.
bool has_timed_out_late_to_start(const JobRecord& job, const v1::JobResult& verdict) {
  const auto limit_ns = static_cast<int64_t>(job.spec().ending().timeout_ms()) * kMillisecond;
  if (verdict.stop_reason() != v1::STOP_REASON_TIMEOUT || limit_ns == 0) return false;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (job.has_started(rank) && job.start_ns(rank) - job.planned_ns() < limit_ns / 2) return false;
  }
  return true;
}

}  // namespace

v1::JobResult judge_task(const JobRecord& job, v1::JobResult result) {
  if (has_done_its_work(job, result)) return {};
  if (const int signal = find_warning(job); signal != 0 && result.exit_code() == 0)
    result.set_exit_code(kExitSignalBase + signal);
  return result;
}

bool is_blameless_failure(const JobRecord& job, const v1::JobResult& verdict) {
  if (verdict.exit_code() == 0) return false;
  // Without a result, rankrun stopped waiting: either a host did not obey the time limit, which is
  // blameless, or the cluster was lost.
  if (!job.result()) return verdict.stop_reason() == v1::STOP_REASON_TIMEOUT;
  if (verdict.stop_reason() == v1::STOP_REASON_CANCELLED) return false;
  return verdict.stop_reason() == v1::STOP_REASON_ABANDONED || was_signaled_by_host(job, verdict) ||
         !find_lost_hosts(job).empty() || has_timed_out_late_to_start(job, verdict);
}

void add_usage(const JobRecord& job, TaskRecord& record) {
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    record.cpu_ns += job.end(rank).cpu_ns();
    record.peak_memory_bytes += job.end(rank).peak_memory_bytes();
  }
  for (const JobRecord& spawned : job.spawned()) add_usage(spawned, record);
}

std::string explain_verdict(const JobRecord& job, const v1::JobResult& verdict) {
  if (verdict.exit_code() == 0) return {};
  if (!job.result()) return verdict.message();
  if (job.result()->exit_code() != 0 || find_warning(job) == 0)
    return describe_result(job, *job.result());
  return fmt::format("it was sent {}, so it may not have finished", signal_name(find_warning(job)));
}

}  // namespace rankd
