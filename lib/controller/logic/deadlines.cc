#include "lib/controller/logic/deadlines.h"

#include <algorithm>

namespace rankd {

void Deadlines::set(DeadlineId deadline, int64_t time_ns) {
  time_ns = std::max(time_ns, now_ns_);
  if (time_of(deadline) == time_ns) return;
  cancel(deadline);
  if (time_ns == kNever) return;
  times_.emplace(deadline, time_ns);
  by_time_.emplace(time_ns, deadline);
}

void Deadlines::cancel(DeadlineId deadline) {
  if (const auto entry = times_.extract(deadline)) by_time_.erase({entry.mapped(), deadline});
}

int64_t Deadlines::time_of(DeadlineId deadline) const {
  const auto found = times_.find(deadline);
  return found == times_.end() ? kNever : found->second;
}

std::vector<DeadlineId> Deadlines::of_kind(DeadlineId::Kind kind) const {
  std::vector<DeadlineId> found;
  for (auto entry = times_.lower_bound({kind}); entry != times_.end() && entry->first.kind == kind;
       ++entry) {
    found.push_back(entry->first);
  }
  return found;
}

std::optional<DeadlineId> Deadlines::pop_due() {
  if (next_ns() > now_ns_) return std::nullopt;
  const DeadlineId due = by_time_.begin()->second;
  cancel(due);
  return due;
}

}  // namespace rankd
