#include "lib/model/job/retry_policy.h"

#include <algorithm>

#include "lib/base/core/time.h"
#include "lib/base/sets/host_list.h"
#include "lib/model/job/attempts.h"
#include "lib/model/job/exit_status.h"

namespace rankd {
namespace {

// There is a limit because the job may itself be what brings its hosts down, or its check may be
// one that no host can pass.
constexpr uint32_t kMostFreeRetries = 3;
constexpr uint64_t kQuickFailureMs = 30'000;
constexpr uint64_t kFirstPauseMs = 500;
constexpr uint64_t kLongestPauseMs = 60'000;
constexpr uint64_t kLongestCheckMs = uint64_t{24} * 3600 * 1000;

using HostNames = google::protobuf::RepeatedPtrField<std::string>;

// Returns whether the host is new to the list.
bool add_once(const std::string& host, HostNames& hosts) {
  if (std::ranges::count(hosts, host) > 0) return false;
  hosts.Add(std::string(host));
  return true;
}

std::vector<std::string> find_hosts_that_failed_check(const JobRecord& job) {
  std::vector<std::string> hosts;
  for (const v1::NodePlan& node : job.plan().nodes()) {
    if (job.end(Rank(node.ranks(0))).failed_check()) hosts.push_back(node.host());
  }
  return hosts;
}

// The job's cause or, where a bad exit stops nobody, the first rank that exited badly.
std::optional<v1::RankStatus> find_culprit(const JobRecord& job, const v1::JobResult& result) {
  if (result.has_cause())
    return result.cause().spawned_job() == 0 ? std::optional(result.cause()) : std::nullopt;
  if (result.stop_reason() != v1::STOP_REASON_NONE) return std::nullopt;
  std::optional<Rank> first;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (code_of_rank(job.end(rank), job.outcome(rank)) == 0) continue;
    if (!first || job.end(rank).time_ns() < job.end(*first).time_ns()) first = rank;
  }
  return first ? std::optional(job.status(*first)) : std::nullopt;
}

uint64_t pause_after(uint32_t quick_failures) {
  constexpr uint32_t kMostDoublings = 16;
  if (quick_failures < 2) return 0;
  return std::min(kFirstPauseMs << std::min(quick_failures - 2, kMostDoublings), kLongestPauseMs);
}

uint32_t count_retries_used(const v1::JobSpec& spec) {
  return spec.attempt() - std::min(spec.attempt(), spec.restarts().history().free_retries());
}

RetryDecision give_up_because(std::string_view why) {
  return {std::nullopt, fmt::format("the job is not run again, because {}", why)};
}

// Works out the next attempt, for a job that has run and failed.
class NextAttempt {
 public:
  NextAttempt(const v1::JobSpec& spec, const JobRecord& job, const v1::JobResult& result)
      : spec_(spec), job_(job), result_(result), next_(spec) {
    next_.set_attempt(spec.attempt() + 1);
    placement().set_skip_unavailable_hosts(true);
    for (const std::string& host : find_lost_hosts(job)) avoid(host);
  }

  RetryDecision of_task(bool is_free) && {
    if (is_free) count_as_free();
    if (count_retries_used(next_) > spec_.restarts().retries()) return {};
    return {std::move(next_), ""};
  }

  RetryDecision of_job() && {
    keep_places();
    history().clear_failed_rank();
    if (const auto failed = find_hosts_that_failed_check(job_); !failed.empty()) {
      blame_check(failed);
    } else if (const std::optional<v1::RankStatus> culprit = find_culprit(job_, result_);
               culprit && culprit->end().outcome() != v1::OUTCOME_LOST) {
      if (has_followed(*culprit)) {
        return give_up_because(fmt::format(
            "the failure has followed rank {} from {} to {}, so the program is its likely cause",
            culprit->rank(), spec_.restarts().history().failed_host(), culprit->host()));
      }
      blame(*culprit);
    }
    const uint32_t used = count_retries_used(next_);
    const uint32_t retries = spec_.restarts().retries();
    if (used > retries) {
      if (retries > 0) return give_up_because("it has no retry left");
      return obstacle_.empty() ? RetryDecision() : give_up_because(obstacle_);
    }
    std::string reason = finding_.empty() ? "" : finding_ + "; ";
    if (const uint64_t pause_ms = set_pause(); pause_ms > 0) {
      reason += fmt::format("pausing for {:g} s after {} quick failures, then ",
                            static_cast<double>(pause_ms) / 1000, history().quick_failures());
    }
    reason += "running the job again";
    reason += used == count_retries_used(spec_)
                  ? "; this does not count as a retry"
                  : fmt::format("; this is retry {} of {}", used, retries);
    return {std::move(next_), std::move(reason)};
  }

 private:
  v1::Placement& placement() { return *next_.mutable_placement(); }
  v1::Restarts::History& history() { return *next_.mutable_restarts()->mutable_history(); }
  void avoid(const std::string& host) { add_once(host, *placement().mutable_avoided_hosts()); }
  void count_as_free() { history().set_free_retries(history().free_retries() + 1); }

  void keep_places() {
    history().set_previous_job(job_.id().value);
    placement().clear_former_hosts();
    for (const v1::NodePlan& node : job_.plan().nodes()) placement().add_former_hosts(node.host());
    *placement().mutable_replacements() = job_.plan().replacements();
  }

  void blame_check(const std::vector<std::string>& hosts) {
    for (const std::string& host : hosts) avoid(host);
    finding_ = compress_host_list(hosts) + " failed the check";
    if (job_.plan().unused_hosts() < hosts.size()) {
      obstacle_ = finding_ += ", and no other host is left";
    } else if (history().free_retries() >= kMostFreeRetries + spec_.placement().spares()) {
      obstacle_ = finding_ += ", as too many hosts have";
    } else {
      count_as_free();
      moves_ = true;
    }
  }

  static int code_of(const v1::RankStatus& rank) {
    return code_of_rank(rank.end(), rank.end().outcome());
  }

  bool has_followed(const v1::RankStatus& culprit) const {
    const v1::Restarts::History& before = spec_.restarts().history();
    return before.has_failed_rank() && before.failed_rank() == culprit.rank() &&
           before.failed_code() == code_of(culprit) && before.failed_host() != culprit.host();
  }

  void blame(const v1::RankStatus& culprit) {
    history().set_failed_rank(culprit.rank());
    history().set_failed_host(culprit.host());
    history().set_failed_code(code_of(culprit));
    if (add_once(culprit.host(), *history().mutable_suspects())) return;
    moves_ = job_.plan().unused_hosts() > 0;
    if (moves_) {
      avoid(culprit.host());
      finding_ = culprit.host() + " has been the cause twice, and is avoided from now on";
    } else if (job_.plan().nodes_size() > 1) {
      finding_ = culprit.host() + " has been the cause again, but no other host is left";
    }
  }

  // An attempt that moves off a bad host has no reason to wait.
  uint64_t set_pause() {
    const int64_t lasted_ns = std::max<int64_t>(job_.summary().ended_ns() - job_.planned_ns(), 0);
    const auto lasted_ms = static_cast<uint64_t>(lasted_ns / kMillisecond);
    history().set_elapsed_ms(history().elapsed_ms() + lasted_ms);
    history().set_quick_failures(lasted_ms < kQuickFailureMs ? history().quick_failures() + 1 : 0);
    const bool moves = moves_ || (job_.plan().unused_hosts() > 0 && !find_lost_hosts(job_).empty());
    history().set_pause_ms(moves ? 0 : pause_after(history().quick_failures()));
    return history().pause_ms();
  }

  const v1::JobSpec& spec_;
  const JobRecord& job_;
  const v1::JobResult& result_;
  v1::JobSpec next_;
  // What the failure says about a host, and why that host cannot be replaced for free.
  std::string finding_;
  std::string obstacle_;
  bool moves_ = false;
};

}  // namespace

RetryDecision decide_retry(const v1::JobSpec& spec, const JobRecord& job,
                           const v1::JobResult& result, bool is_blameless) {
  if (is_blameless && spec.restarts().history().free_retries() < kMostFreeRetries)
    return NextAttempt(spec, job, result).of_task(true);
  // A retry would not help after a refusal or a requested stop.
  if (!spec.has_restarts() || result.exit_code() == 0 || !job.planned() || was_called_off(job))
    return {};
  const auto code = static_cast<uint32_t>(result.exit_code());
  if (std::ranges::count(spec.restarts().final_codes(), code) > 0 &&
      !result.cause().end().failed_check())
    return give_up_because(fmt::format("exit code {} is among those not to retry on", code));
  NextAttempt next(spec, job, result);
  return spec.has_task() ? std::move(next).of_task(false) : std::move(next).of_job();
}

bool may_restart(const v1::JobSpec& spec) {
  return !spec.has_task() &&
         (count_retries_used(spec) < spec.restarts().retries() || !spec.restarts().check().empty());
}

Result<> check_restarts(const v1::JobSpec& spec) {
  constexpr uint32_t kLargestExitCode = 255;
  const v1::Restarts& restarts = spec.restarts();
  if (restarts.retries() > kMostRetries)
    return fail("a job may have at most {} retries", kMostRetries);
  for (const uint32_t code : restarts.final_codes()) {
    if (code == 0 || code > kLargestExitCode) return fail("{} is not a failure's exit code", code);
  }
  if (restarts.check().contains('\0')) return fail("the check has a NUL byte");
  if (restarts.check_timeout_ms() > kLongestCheckMs) return fail("a check may take at most a day");
  if (restarts.history().pause_ms() > kLongestPauseMs)
    return fail("the pause before an attempt may be at most {} s", kLongestPauseMs / 1000);
  if (spec.has_task() && (!restarts.check().empty() || spec.placement().spares() > 0))
    return fail("spares and checks are for a single job, and not for a sweep");
  return {};
}

}  // namespace rankd
