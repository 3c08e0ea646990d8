#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "lib/base/core/time.h"

namespace rankd {

// Something that the controller must do at a set time. Controller::handle_deadline() passes each
// kind to the part that owns it.
struct DeadlineId {
  // Deadlines of the same moment are handled in this order.
  enum class Kind {
    // Look for nodes that have been silent for too long. This deadline is always set.
    kNodeSilence,
    // A job's wall time limit. `subject` is the job's id, as for the next two kinds.
    kTimeLimit,
    // The time by which a job's rankrun must have attached again.
    kLauncherReturn,
    // A job's limit on the time without output.
    kIdleLimit,
    // The end of a lease. `subject` is the allocation's id.
    kLease,
    // The next check of a sample that is being taken. `subject` is the sample's ticket.
    kSample,
    // The end of the pause before an attempt. `subject` is the job's id.
    kPause,
    // The end of an ended job's holdover. `subject` is the id of the job, which may be archived.
    kHoldover,
    // Plan the waiting jobs again.
    kQueueRetry,
    // Tell a job's nodes about deaths and lost nodes. `subject` is the job's id.
    kAnnouncement,
    // The earliest timeout of any rank's open request.
    kRankRequestTimeout,
  };

  Kind kind;
  uint64_t subject = 0;
  auto operator<=>(const DeadlineId&) const = default;
};

// All of the controller's deadlines, in order of time. A deadline has at most one time.
class Deadlines {
 public:
  explicit Deadlines(const int64_t& now_ns) : now_ns_(now_ns) {}

  // Replaces the deadline's time. A time in the past counts as now, and kNever cancels.
  void set(DeadlineId deadline, int64_t time_ns);
  void set_now(DeadlineId deadline) { set(deadline, now_ns_); }
  void cancel(DeadlineId deadline);

  // Both give kNever if there is no such deadline.
  int64_t time_of(DeadlineId deadline) const;
  int64_t next_ns() const { return by_time_.empty() ? kNever : by_time_.begin()->first; }
  std::vector<DeadlineId> of_kind(DeadlineId::Kind kind) const;

  // Removes and returns the earliest deadline, if its time has come.
  std::optional<DeadlineId> pop_due();

 private:
  const int64_t& now_ns_;
  std::map<DeadlineId, int64_t> times_;
  std::set<std::pair<int64_t, DeadlineId>> by_time_;
};

}  // namespace rankd
