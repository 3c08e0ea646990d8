// The order in which a sweep's tasks are submitted.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "lib/session/attempt/job_attempt.h"
#include "lib/session/run/task_room.h"

namespace rankd {

// Owns the tasks and retries that have yet to be submitted. They go in the order of their numbers,
// with one exception. While the first has no room beside the running tasks that come before it, a
// later task that fits may pass it. So the first waits for the earlier tasks, and then at most for
// the tasks that have passed it by then. The sweep must outlive the queue.
class TaskQueue {
 public:
  struct Turn {
    uint32_t task = 0;
    // Empty for the task's first attempt.
    std::optional<AttemptPlan> retry;
    // As in TaskRoom::Fit.
    std::optional<google::protobuf::RepeatedPtrField<v1::Host>> hosts;
  };

  // `room` is consulted only if the tasks' shapes differ or it has slot limits. `rations_cores`
  // says that the tasks hold no cores, so that the queue must keep back those that do not fit.
  TaskQueue(const PreparedSweep& sweep, TaskRoom room, bool rations_cores);

  // Gives nothing if no task is left, or if none is to be submitted before another has ended.
  std::optional<Turn> pop();
  void add_retry(AttemptPlan plan);
  // Takes back an attempt that was refused the hosts of its turn, as when they are down. Nothing is
  // submitted until a running task has made room elsewhere.
  void put_back(AttemptPlan plan);

  // Whether the order of the tasks does not depend on where the running ones are.
  bool is_plain() const { return !consults_room(); }

  void note_plan(uint32_t task, const v1::Plan& plan);
  void note_end(uint32_t task);

 private:
  bool consults_room() const { return sweep_.sizes.shape_count() > 1 || room_.has_slot_limits(); }
  std::optional<Turn> pop_passing_task();
  Turn take(uint32_t task, std::optional<TaskRoom::Fit> fit);

  const PreparedSweep& sweep_;
  TaskRoom room_;
  const bool rations_cores_;
  // The next task of each shape, and the tasks of `retries_`.
  std::set<uint32_t> candidates_;
  std::map<uint32_t, AttemptPlan> retries_;
  bool is_stalled_ = false;
};

}  // namespace rankd
