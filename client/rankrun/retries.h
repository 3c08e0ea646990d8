// When a job that has failed is run again, and how.
#pragma once

#include <algorithm>

#include "client/rankrun/attached_job.h"

namespace rankd {

// A job that was cancelled or refused is not, and neither is one that rankrun has left.
inline bool may_be_retried(const AttachedJob& job) {
  const std::optional<v1::JobResult>& result = job.record().result();
  if (!result || result->exit_code() == 0 || !job.record().planned() || job.is_being_stopped())
    return false;
  // A cancel may also come while a job that has failed is being stopped.
  const auto is_wanted = [](v1::StopReason reason) {
    return reason == v1::STOP_REASON_CANCELLED || reason == v1::STOP_REASON_ABANDONED;
  };
  return !is_wanted(result->stop_reason()) && !is_wanted(job.record().last_stop().reason());
}

// Turns the spec of a job that has failed into that of its next attempt, which keeps away from the
// hosts on which ranks were lost.
inline v1::JobSpec next_attempt(v1::JobSpec spec, const JobRecord& failed) {
  spec.set_attempt(spec.attempt() + 1);
  v1::Placement& placement = *spec.mutable_placement();
  placement.set_skip_unavailable_hosts(true);
  for (const v1::NodePlan& node : failed.plan().nodes()) {
    const auto is_lost = [&](uint32_t rank) {
      return failed.outcome(Rank(rank)) == v1::OUTCOME_LOST;
    };
    if (std::ranges::any_of(node.ranks(), is_lost) &&
        std::ranges::count(placement.avoided_hosts(), node.host()) == 0) {
      placement.add_avoided_hosts(node.host());
    }
  }
  return spec;
}

}  // namespace rankd
