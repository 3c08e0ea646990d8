#include "lib/model/job/output_loss.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/model/job/exit_status.h"

namespace rankd {

void add_output_loss(const JobRecord& job, const RankSet& ranks, std::string_view reason,
                     v1::JobResult& result) {
  if (ranks.empty()) return;
  std::set<uint32_t> nodes;
  for (const Rank rank : ranks) {
    if (rank.value < job.size()) nodes.insert(job.place(rank).node);
  }
  std::vector<std::string> hosts;
  hosts.reserve(nodes.size());
  for (const uint32_t node : nodes)
    hosts.push_back(job.plan().nodes(static_cast<int>(node)).host());
  v1::OutputLoss& loss = *result.add_lost_output();
  loss.set_ranks(ranks.to_string());
  loss.set_hosts(compress_host_list(hosts));
  loss.set_reason(to_valid_utf8(reason));
  if (result.exit_code() == 0) result.set_exit_code(kExitRuntime);
}

void add_output_losses(const JobRecord& job,
                       const std::function<std::string_view(uint32_t node)>& reason_of,
                       v1::JobResult& result) {
  std::map<std::string_view, std::vector<uint32_t>> by_reason;
  for (uint32_t node = 0; const v1::NodePlan& node_plan : job.plan().nodes()) {
    const std::string_view reason = reason_of(node++);
    if (reason.empty()) continue;
    std::vector<uint32_t>& ranks = by_reason[reason];
    ranks.insert(ranks.end(), node_plan.ranks().begin(), node_plan.ranks().end());
  }
  for (auto& [reason, numbers] : by_reason) {
    std::ranges::sort(numbers);
    RankSet ranks;
    for (const uint32_t number : numbers) ranks.insert(Rank(number));
    add_output_loss(job, ranks, reason, result);
  }
}

}  // namespace rankd
