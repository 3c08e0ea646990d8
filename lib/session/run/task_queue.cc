#include "lib/session/run/task_queue.h"

#include <ranges>
#include <vector>

namespace rankd {
namespace {

// Each try costs a run of the planner.
constexpr size_t kMostPassingTries = 32;

}  // namespace

TaskQueue::TaskQueue(const PreparedSweep& sweep, TaskRoom room, bool rations_cores)
    : sweep_(sweep), room_(std::move(room)), rations_cores_(rations_cores) {
  std::vector<bool> is_seen(sweep.sizes.shape_count());
  for (uint32_t task = 0;
       candidates_.size() < is_seen.size() && (task = sweep.next_left(task)) < sweep.items.size();
       ++task) {
    const uint32_t shape = sweep.sizes.shape_of(task);
    if (!is_seen[shape]) candidates_.insert(task);
    is_seen[shape] = true;
  }
}

std::optional<TaskQueue::Turn> TaskQueue::pop() {
  if (candidates_.empty() || (is_stalled_ && !room_.is_empty())) return std::nullopt;
  const uint32_t first = *candidates_.begin();
  if (!consults_room()) return take(first, std::nullopt);
  const v1::JobSpec spec = sweep_.sized_spec(first);
  if (std::optional<TaskRoom::Fit> fit = room_.find(spec)) return take(first, std::move(fit));
  if (candidates_.size() > 1 && !room_.find(spec, first)) return pop_passing_task();
  // In the controller's queue, the task is safe from other users' later jobs too.
  if (rations_cores_ || room_.has_slot_limits()) return std::nullopt;
  return take(first, std::nullopt);
}

std::optional<TaskQueue::Turn> TaskQueue::pop_passing_task() {
  for (const uint32_t task :
       candidates_ | std::views::drop(1) | std::views::take(kMostPassingTries)) {
    if (std::optional<TaskRoom::Fit> fit = room_.find(sweep_.sized_spec(task)))
      return take(task, std::move(fit));
  }
  return std::nullopt;
}

TaskQueue::Turn TaskQueue::take(uint32_t task, std::optional<TaskRoom::Fit> fit) {
  Turn turn{.task = task};
  candidates_.erase(task);
  is_stalled_ = false;
  if (fit) turn.hosts = std::move(fit->hosts);
  if (fit && rations_cores_) room_.hold(task, std::move(fit->plan));
  if (auto retry = retries_.extract(task)) {
    turn.retry = std::move(retry.mapped());
    return turn;
  }
  for (uint32_t next = task + 1; (next = sweep_.next_left(next)) < sweep_.items.size(); ++next) {
    if (sweep_.sizes.shape_of(next) != sweep_.sizes.shape_of(task)) continue;
    candidates_.insert(next);
    break;
  }
  return turn;
}

void TaskQueue::add_retry(AttemptPlan plan) {
  const uint32_t task = plan.spec.task().index();
  candidates_.insert(task);
  retries_[task] = std::move(plan);
}

void TaskQueue::put_back(AttemptPlan plan) {
  room_.release(plan.spec.task().index());
  add_retry(std::move(plan));
  is_stalled_ = true;
}

void TaskQueue::note_plan(uint32_t task, const v1::Plan& plan) {
  if (consults_room() && !rations_cores_) room_.hold(task, plan);
}

void TaskQueue::note_end(uint32_t task) {
  room_.release(task);
  is_stalled_ = false;
}

}  // namespace rankd
