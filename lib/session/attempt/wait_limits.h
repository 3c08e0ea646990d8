#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lib/base/core/time.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/sample.h"

namespace rankd {

// Decides how long rankrun waits for a cluster that may have failed. The controller enforces a
// job's time limit; these limits end rankrun when the controller, a node or the network does not
// work. The class does no I/O, and its caller passes in monotonic times.
class WaitLimits {
 public:
  // The time that daemons get beyond the grace period, to kill a hung shepherd and report that.
  static constexpr int64_t kMargin = 5 * kSecond;
  static constexpr int64_t kCheckPeriod = 500 * kMillisecond;

  // `is_patient` is for a sweep's task, whose own time limit is no reason to give up on the
  // cluster.
  WaitLimits(const v1::Ending& ending, int64_t now_ns, bool is_patient = false)
      : job_limit_ns_(job_limit_of(ending)),
        asked_ns_(now_ns),
        checked_ns_(now_ns),
        is_patient_(is_patient) {}

  // Starts waiting for an answer, because a request was sent or the connection was lost.
  void await_answer(int64_t now_ns) { asked_ns_ = std::min(asked_ns_, now_ns); }
  void note_answer(int64_t now_ns) {
    asked_ns_ = kNever;
    answered_ns_ = now_ns;
  }
  // Returns how late an event is: how much longer it took to arrive than the quickest event so far.
  // `sent_ns` is on the controller's clock, which can be set, so the result is capped.
  int64_t note_event(int64_t sent_ns, int64_t now_ns) {
    least_lag_ns_ = std::min(least_lag_ns_, now_ns - sent_ns);
    return std::min(now_ns - sent_ns - least_lag_ns_, kMostLateness);
  }
  void note_launch(int64_t launch_ns) {
    launched_ = true;
    if (job_limit_ns_ != kNever) deadline_ns_ = launch_ns + job_limit_ns_;
  }
  // Moves the deadline to at least `duration_ns` from now, because the job is still making
  // progress.
  void allow(int64_t duration_ns, int64_t now_ns) {
    deadline_ns_ = std::max(deadline_ns_, now_ns + duration_ns);
  }
  // Call this every kCheckPeriod, before the queries below. A much longer gap means that rankrun
  // was suspended and has not yet read the cluster's answers, so the gap is not held against the
  // cluster.
  void advance_to(int64_t now_ns) {
    if (is_patient_ && asked_ns_ != kNever) allow(kMargin, now_ns);
    if (now_ns - std::exchange(checked_ns_, now_ns) < 2 * kSecond) return;
    if (asked_ns_ != kNever) asked_ns_ = now_ns;
    allow(kMargin, now_ns);
  }

  // Whether to send a probe. A hung rankd sends nothing, so only a question can tell it from a
  // quiet job.
  bool wants_probe() const {
    return asked_ns_ == kNever && checked_ns_ - answered_ns_ > std::min(kProbeGap, quarter_ns());
  }
  int64_t unanswered_ns() const { return asked_ns_ == kNever ? 0 : checked_ns_ - asked_ns_; }
  bool is_cluster_lost(bool has_job) const {
    if (is_patient_ && has_job) return unanswered_ns() > kOutageLimit;
    const int64_t limit_ns = std::min(has_job ? kOutageLimit : kSubmitLimit, quarter_ns() * 3);
    return unanswered_ns() > limit_ns;
  }
  // Whether the deadline will have passed by the next check.
  bool is_overdue() const { return checked_ns_ + kCheckPeriod > deadline_ns_; }

 private:
  static constexpr int64_t kProbeGap = 60 * kSecond;
  static constexpr int64_t kMostLateness = 2 * kSecond;
  static constexpr int64_t kSubmitLimit = 30 * kSecond;
  static constexpr int64_t kOutageLimit = 600 * kSecond;

  static int64_t job_limit_of(const v1::Ending& ending) {
    // A longer limit would overflow, and is treated as no limit.
    constexpr uint64_t kLongestMs = uint64_t{1} << 40;
    if (ending.timeout_ms() == 0 || std::max(ending.timeout_ms(), grace_ms(ending)) > kLongestMs) {
      return kNever;
    }
    return static_cast<int64_t>(ending.timeout_ms() + grace_ms(ending)) * kMillisecond + kMargin +
           (ending.stack_traces() ? kStacksLimit : 0);
  }

  // A quarter of the job's time limit, until the launch is reported. An outage before then may hide
  // a launch, so the waits must fit in the job's limit too.
  int64_t quarter_ns() const { return (launched_ ? kNever : job_limit_ns_) / 4; }

  int64_t job_limit_ns_;
  int64_t asked_ns_;
  int64_t answered_ns_ = 0;
  int64_t checked_ns_;
  int64_t deadline_ns_ = kNever;
  int64_t least_lag_ns_ = kNever;
  bool is_patient_;
  bool launched_ = false;
};

}  // namespace rankd
