#include "lib/model/job/attempts.h"

#include <algorithm>

namespace rankd {

bool was_called_off(const JobRecord& job) {
  const auto is_wanted = [](v1::StopReason reason) {
    return reason == v1::STOP_REASON_CANCELLED || reason == v1::STOP_REASON_ABANDONED;
  };
  return (job.result() && is_wanted(job.result()->stop_reason())) ||
         is_wanted(job.last_stop().reason());
}

std::vector<std::string> find_lost_hosts(const JobRecord& job) {
  std::vector<std::string> hosts;
  const auto is_lost = [&](uint32_t rank) { return job.outcome(Rank(rank)) == v1::OUTCOME_LOST; };
  for (uint32_t index = 0; const v1::NodePlan& node_plan : job.plan().nodes()) {
    const JobRecord::NodeState& node = job.node(index++);
    if (node.is_lost || (!node.done && job.first_stop()) ||
        std::ranges::any_of(node_plan.ranks(), is_lost)) {
      hosts.push_back(node_plan.host());
    }
  }
  return hosts;
}

int find_warning(const JobRecord& job) {
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (const uint32_t signal = job.end(rank).warned_by(); signal != 0)
      return static_cast<int>(signal);
  }
  for (const JobRecord& child : job.spawned()) {
    if (const int signal = find_warning(child); signal != 0) return signal;
  }
  return 0;
}

bool has_done_its_work(const JobRecord& job, const v1::JobResult& result) {
  if (!job.planned() || !job.result() || !result.lost_output().empty() ||
      result.stop_reason() == v1::STOP_REASON_RUNTIME_ERROR) {
    return false;
  }
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::RankEnd& end = job.end(rank);
    if (job.outcome(rank) != v1::OUTCOME_EXITED || end.code() != 0 || end.warned_by() != 0)
      return false;
  }
  return std::ranges::all_of(job.spawned(), [](const JobRecord& child) {
    return !child.planned() || has_done_its_work(child, *child.result());
  });
}

}  // namespace rankd
