#include "lib/model/job/exit_status.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "lib/base/sets/id_set.h"
#include "lib/model/job/job_record.h"
#include "lib/model/job/output_loss.h"

namespace rankd {
namespace {

// Failures count in the order of their times, except that an abort for a lost peer comes after all
// others. A dying process closes its connections before its node can see that it has ended.
bool comes_before(const v1::RankEnd& left, const v1::RankEnd& right) {
  const auto order_of = [](const v1::RankEnd& end) {
    return std::pair(
        end.outcome() == v1::OUTCOME_ABORTED && is_abort_for_lost_peer(end.code(), end.detail()),
        end.time_ns());
  };
  return order_of(left) < order_of(right);
}

std::optional<Rank> find_cause(const JobRecord& job) {
  std::optional<Rank> first;
  int64_t earliest_ns = INT64_MAX;
  std::optional<Rank> lowest_not_started;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::Outcome outcome = job.outcome(rank);
    const bool is_missed = job.wireup_began() && never_connected(job.end(rank));
    if (!is_missed && !stops_job(outcome, job.end(rank).code(), job.spec().ending())) continue;
    if (!first || comes_before(job.end(rank), job.end(*first))) first = rank;
    earliest_ns = std::min(earliest_ns, job.end(rank).time_ns());
    if (!lowest_not_started && outcome == v1::OUTCOME_NOT_STARTED) lowest_not_started = rank;
  }
  if (!first) return std::nullopt;
  // A failure after an order to stop is not why the job ended.
  const auto& stop = job.first_stop();
  if (stop && stop->stopping().reason() != v1::STOP_REASON_RANK_FAILED &&
      stop->time_ns() < earliest_ns) {
    return std::nullopt;
  }
  // All ranks are launched at one moment: which node noticed first is chance.
  return job.outcome(*first) == v1::OUTCOME_NOT_STARTED ? lowest_not_started : first;
}

// What the launchers that rankrun stands in for exit with, in place of our own codes.
constexpr int kOpenMpiTimeout = 110;
constexpr int kHydraFailure = 255;

// The job's exit code, if this rank decides it.
int code_for_job(const v1::RankEnd& end, v1::Outcome outcome, v1::FailureCodes codes) {
  if (outcome == v1::OUTCOME_SIGNALED) {
    if (codes == v1::FAILURE_CODES_MPICH) return static_cast<int>(end.signal());
    if (codes == v1::FAILURE_CODES_INTEL) return kHydraFailure;
  }
  return code_of_rank(end, outcome);
}

int code_of_stop(const v1::JobEvent::Stopping& stop, v1::FailureCodes codes) {
  switch (stop.reason()) {
    case v1::STOP_REASON_TIMEOUT:
      return stop.idle() ? kExitTimeout : code_of_timeout(codes);
    case v1::STOP_REASON_CANCELLED:
    case v1::STOP_REASON_ABANDONED:
    // The rank that failed is in the job that spawned this one.
    case v1::STOP_REASON_RANK_FAILED:
      return kExitSignalBase + static_cast<int>(stop.signal());
    default:
      return kExitRuntime;
  }
}

// Spawned jobs count as further ranks, in the order that they ended.
int code_by_policy(const JobRecord& job) {
  const v1::ExitPolicy policy = job.spec().ending().exit_policy();
  int chosen = 0;
  const auto consider = [&](int code) { chosen = combine_codes(policy, chosen, code); };
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    consider(code_for_job(job.end(rank), job.outcome(rank), job.spec().ending().failure_codes()));
  }
  for (const JobRecord& child : job.spawned()) {
    if (child.planned()) consider(child.result()->exit_code());
  }
  return chosen;
}

// The first failure in the job or in one that it spawned.
std::optional<v1::RankStatus> find_family_cause(const JobRecord& job) {
  std::optional<v1::RankStatus> first;
  if (const std::optional<Rank> own = find_cause(job)) first = job.status(*own);
  for (const JobRecord& child : job.spawned()) {
    if (!child.result()->has_cause()) continue;
    const v1::RankStatus& cause = child.result()->cause();
    if (first && !comes_before(cause.end(), first->end())) continue;
    first = cause;
    first->set_spawned_job(child.id().value);
  }
  return first;
}

void add_histogram(const JobRecord& job, v1::JobResult& result) {
  std::map<std::tuple<v1::Outcome, std::optional<int>, uint32_t>, int> rows;
  std::vector<RankSet> members;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::RankEnd& end = job.end(rank);
    const v1::Outcome outcome = job.outcome(rank);
    // How a stopped rank went is chance, and would only split its row.
    const bool stopped = outcome == v1::OUTCOME_STOPPED;
    const auto code = end.has_code() && !stopped ? std::optional(end.code()) : std::nullopt;
    const uint32_t signal = outcome == v1::OUTCOME_SIGNALED ? end.signal() : 0;
    const auto [found, is_new] = rows.try_emplace({outcome, code, signal}, result.histogram_size());
    if (is_new) {
      v1::HistogramRow& row = *result.add_histogram();
      row.set_outcome(outcome);
      if (code) row.set_code(*code);
      row.set_signal(signal);
      members.emplace_back();
    }
    members[found->second].insert(rank);
  }
  for (int row = 0; row < result.histogram_size(); ++row) {
    result.mutable_histogram(row)->set_ranks(members[row].to_string());
  }
}

void add_lost_output(const JobRecord& job, v1::JobResult& result) {
  add_output_losses(
      job, [&](uint32_t node) -> std::string_view { return job.node(node).output_loss; }, result);
  for (const JobRecord& child : job.spawned()) {
    for (const v1::OutputLoss& loss : child.result()->lost_output()) {
      (*result.add_lost_output() = loss).set_spawned_job(child.id().value);
      if (result.exit_code() == 0) result.set_exit_code(kExitRuntime);
    }
  }
}

bool was_stopped_by_restore(const JobRecord& job) {
  const auto& stop = job.first_stop();
  return stop && stop->stopping().reason() == v1::STOP_REASON_RUNTIME_ERROR &&
         stop->stopping().message() == kStoppedByRestore;
}

bool has_stopped_ranks(const JobRecord& job) {
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (job.outcome(rank) == v1::OUTCOME_STOPPED) return true;
  }
  return std::ranges::any_of(job.spawned(), has_stopped_ranks);
}

}  // namespace

bool stops_job(v1::Outcome outcome, int code, const v1::Ending& ending) {
  if (outcome == v1::OUTCOME_EXITED) return code != 0 && ending.kill_on_bad_exit();
  if (is_death(outcome)) return !ending.keep_going();
  return outcome != v1::OUTCOME_NONE && outcome != v1::OUTCOME_STOPPED;
}

bool is_death(v1::Outcome outcome) {
  return outcome == v1::OUTCOME_SIGNALED || outcome == v1::OUTCOME_UNFINALIZED ||
         outcome == v1::OUTCOME_LOST;
}

bool never_connected(const v1::RankEnd& end) {
  return end.phase() == v1::PHASE_UNCONNECTED &&
         (end.outcome() == v1::OUTCOME_EXITED || end.outcome() == v1::OUTCOME_SIGNALED);
}

bool is_abort_for_lost_peer(int code, std::string_view message) {
  // Open MPI's MPI_ERR_UNKNOWN, which its fatal error handler uses when no MPI call has failed.
  constexpr int kOpenMpiUnknownError = 14;
  return code == kOpenMpiUnknownError && message.empty();
}

int code_of_rank(const v1::RankEnd& end, v1::Outcome outcome) {
  switch (outcome) {
    case v1::OUTCOME_EXITED:
      return end.code();
    case v1::OUTCOME_SIGNALED:
      return kExitSignalBase + static_cast<int>(end.signal());
    case v1::OUTCOME_ABORTED:
      return end.code() != 0 && (end.code() & 0xff) == 0 ? 1 : end.code() & 0xff;
    case v1::OUTCOME_LOST:
      return kExitRuntime;
    default:
      return end.code() == 0 ? 1 : end.code();
  }
}

int combine_codes(v1::ExitPolicy policy, int chosen, int code) {
  if (policy == v1::EXIT_POLICY_IGNORE) return 0;
  if (code == 0 || (chosen != 0 && policy == v1::EXIT_POLICY_LOWEST_RANK)) return chosen;
  if (policy == v1::EXIT_POLICY_OR) return chosen | code;
  return policy == v1::EXIT_POLICY_MAX ? std::max(chosen, code) : code;
}

int code_of_timeout(v1::FailureCodes codes) {
  if (codes == v1::FAILURE_CODES_MPICH || codes == v1::FAILURE_CODES_INTEL) return kHydraFailure;
  return codes == v1::FAILURE_CODES_OPENMPI ? kOpenMpiTimeout : kExitTimeout;
}

v1::JobResult aggregate(const JobRecord& job) {
  v1::JobResult result;
  const v1::FailureCodes codes = job.spec().ending().failure_codes();
  add_histogram(job, result);
  const bool was_restored = was_stopped_by_restore(job);
  // A job that was waiting in the backup may have run since.
  if (job.has_unknown_end() || (was_restored && !job.planned())) {
    result.set_unknown_end(true);
    result.set_stop_reason(v1::STOP_REASON_RUNTIME_ERROR);
    result.set_message(std::string("its end is unknown: ") + kStoppedByRestore);
    result.set_exit_code(kExitRuntime);
  } else if (const std::optional<v1::RankStatus> cause = find_family_cause(job)) {
    *result.mutable_cause() = *cause;
    result.set_stop_reason(v1::STOP_REASON_RANK_FAILED);
    result.set_exit_code(code_for_job(cause->end(), cause->end().outcome(), codes));
  } else if (job.first_stop() && (!was_restored || has_stopped_ranks(job))) {
    // A restore does not fail a job whose ranks had all ended while the controller was away.
    const v1::JobEvent::Stopping& stop = job.first_stop()->stopping();
    result.set_stop_reason(stop.reason());
    result.set_message(stop.message());
    result.set_exit_code(code_of_stop(stop, codes));
  } else {
    result.set_exit_code(code_by_policy(job));
  }
  add_lost_output(job, result);
  return result;
}

}  // namespace rankd
