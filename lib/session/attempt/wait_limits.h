#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lib/base/core/time.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/sample.h"

namespace rankd {

// How long rankrun waits for a cluster that may have failed. The controller enforces a job's time
// limit; this bounds rankrun when the controller, a node or the way to either does not work.
// Times are those of the monotonic clock.
class WaitLimits {
 public:
  // What the daemons get beyond the grace period, to kill a shepherd that hangs and say so.
  static constexpr int64_t kMargin = 5 * kSecond;
  static constexpr int64_t kCheckPeriod = 500 * kMillisecond;

  // A sweep's task is patient: its own time limit is no reason to give up on the cluster.
  WaitLimits(const v1::Ending& ending, int64_t now_ns, bool is_patient = false)
      : job_limit_ns_(job_limit_of(ending)),
        asked_ns_(now_ns),
        checked_ns_(now_ns),
        is_patient_(is_patient) {}

  // We have asked something, or have lost the cluster.
  void await_answer(int64_t now_ns) { asked_ns_ = std::min(asked_ns_, now_ns); }
  void note_answer(int64_t now_ns) {
    asked_ns_ = kNever;
    answered_ns_ = now_ns;
  }
  // Returns how much longer an event has taken to reach us than the quickest before it.
  // `sent_ns` is on the controller's clock, which may be set, so the answer has a limit.
  int64_t note_event(int64_t sent_ns, int64_t now_ns) {
    least_lag_ns_ = std::min(least_lag_ns_, now_ns - sent_ns);
    return std::min(now_ns - sent_ns - least_lag_ns_, kMostLateness);
  }
  void note_launch(int64_t launch_ns) {
    launched_ = true;
    if (job_limit_ns_ != kNever) deadline_ns_ = launch_ns + job_limit_ns_;
  }
  // Something is still getting done, so the deadline is no nearer than this.
  void allow(int64_t duration_ns, int64_t now_ns) {
    deadline_ns_ = std::max(deadline_ns_, now_ns + duration_ns);
  }
  // Call it every kCheckPeriod, before the questions below. After a longer gap we were suspended,
  // and have yet to read what the cluster said meanwhile.
  void advance_to(int64_t now_ns) {
    if (is_patient_ && asked_ns_ != kNever) allow(kMargin, now_ns);
    if (now_ns - std::exchange(checked_ns_, now_ns) < 2 * kSecond) return;
    if (asked_ns_ != kNever) asked_ns_ = now_ns;
    allow(kMargin, now_ns);
  }

  // A rankd that hangs says nothing, so a long quiet is broken by a question.
  bool wants_probe() const {
    return asked_ns_ == kNever && checked_ns_ - answered_ns_ > std::min(kProbeGap, quarter_ns());
  }
  int64_t unanswered_ns() const { return asked_ns_ == kNever ? 0 : checked_ns_ - asked_ns_; }
  bool is_cluster_lost(bool has_job) const {
    if (is_patient_ && has_job) return unanswered_ns() > kOutageLimit;
    const int64_t limit_ns = std::min(has_job ? kOutageLimit : kSubmitLimit, quarter_ns() * 3);
    return unanswered_ns() > limit_ns;
  }
  // The next look would come after the deadline.
  bool is_overdue() const { return checked_ns_ + kCheckPeriod > deadline_ns_; }

 private:
  static constexpr int64_t kProbeGap = 60 * kSecond;
  static constexpr int64_t kMostLateness = 2 * kSecond;
  static constexpr int64_t kSubmitLimit = 30 * kSecond;
  static constexpr int64_t kOutageLimit = 600 * kSecond;

  static int64_t job_limit_of(const v1::Ending& ending) {
    // Longer ones would overflow, and are as good as none.
    constexpr uint64_t kLongestMs = uint64_t{1} << 40;
    if (ending.timeout_ms() == 0 || std::max(ending.timeout_ms(), grace_ms(ending)) > kLongestMs) {
      return kNever;
    }
    return static_cast<int64_t>(ending.timeout_ms() + grace_ms(ending)) * kMillisecond + kMargin +
           (ending.stack_traces() ? kStacksLimit : 0);
  }

  // Until we hear of the launch, a silence may hide it, and so must fit in the job's limit too.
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
