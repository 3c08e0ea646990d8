#include "lib/job/exit_status.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "lib/job/job_record.h"
#include "lib/sets/id_set.h"

namespace rankd {
namespace {

std::optional<Rank> find_cause(const JobRecord& job) {
  std::optional<Rank> first;
  std::optional<Rank> lowest_not_started;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::Outcome outcome = job.outcome(rank);
    if (!stops_job(outcome, job.end(rank).code(), job.spec().ending())) continue;
    if (!first || job.end(rank).time_ns() < job.end(*first).time_ns()) first = rank;
    if (!lowest_not_started && outcome == v1::OUTCOME_NOT_STARTED) lowest_not_started = rank;
  }
  if (!first) return std::nullopt;
  // A failure after an order to stop is not why the job ended.
  const auto& stop = job.first_stop();
  if (stop && stop->stopping().reason() != v1::STOP_REASON_RANK_FAILED &&
      stop->time_ns() < job.end(*first).time_ns()) {
    return std::nullopt;
  }
  // All ranks are launched at one moment: which node noticed first is chance.
  return job.outcome(*first) == v1::OUTCOME_NOT_STARTED ? lowest_not_started : first;
}

int code_of_cause(const v1::RankEnd& end) {
  switch (end.outcome()) {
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

int code_of_stop(const v1::JobEvent::Stopping& stop) {
  switch (stop.reason()) {
    case v1::STOP_REASON_TIMEOUT:
      return kExitTimeout;
    case v1::STOP_REASON_CANCELLED:
    case v1::STOP_REASON_ABANDONED:
      return kExitSignalBase + static_cast<int>(stop.signal());
    default:
      return kExitRuntime;
  }
}

int code_by_policy(const JobRecord& job) {
  const v1::ExitPolicy policy = job.spec().ending().exit_policy();
  int chosen = 0;
  for (Rank rank; rank.value < job.size() && policy != v1::EXIT_POLICY_IGNORE; ++rank.value) {
    const int code = job.end(rank).code();
    if (code == 0) continue;
    if (policy == v1::EXIT_POLICY_LOWEST_RANK) return code;
    chosen = policy == v1::EXIT_POLICY_MAX ? std::max(chosen, code) : code;
  }
  return chosen;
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

}  // namespace

bool stops_job(v1::Outcome outcome, int code, const v1::Ending& ending) {
  if (outcome == v1::OUTCOME_EXITED) return code != 0 && ending.kill_on_bad_exit();
  return outcome != v1::OUTCOME_NONE && outcome != v1::OUTCOME_STOPPED;
}

v1::JobResult aggregate(const JobRecord& job) {
  v1::JobResult result;
  add_histogram(job, result);
  if (const std::optional<Rank> cause = find_cause(job)) {
    *result.mutable_cause() = job.status(*cause);
    result.set_stop_reason(v1::STOP_REASON_RANK_FAILED);
    result.set_exit_code(code_of_cause(result.cause().end()));
  } else if (job.first_stop()) {
    const v1::JobEvent::Stopping& stop = job.first_stop()->stopping();
    result.set_stop_reason(stop.reason());
    result.set_message(stop.message());
    result.set_exit_code(code_of_stop(stop));
  } else {
    result.set_exit_code(code_by_policy(job));
  }
  return result;
}

}  // namespace rankd
