#include "lib/cli/options/grant.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/model/formats/parent_rank.h"
#include "lib/model/placement/thread_variables.h"

namespace rankd {
namespace {

// Whether the job may run inside the enclosing rank. A detached job would outlive the rank, and an
// allocation or a topology file names another place to run.
bool may_nest(const Invocation& run) {
  return !run.spec.detached() && !run.insists_on_allocation && run.topology_file.empty();
}

// Removes the OMP_NUM_THREADS that rankd gave an enclosing rank, and says whether there was one.
bool drop_matched_threads(Environment& inherited) {
  const std::optional<std::string_view> matched = inherited.get(kMatchedThreadsVariable);
  const bool is_ours = matched && matched == inherited.get(kOpenMpThreads);
  inherited.erase_if([&](std::string_view name) {
    return name == kMatchedThreadsVariable || (is_ours && name == kOpenMpThreads);
  });
  return is_ours;
}

// PBS sets NCPUS and OMP_NUM_THREADS to the CPUs of the first chunk, however many ranks that chunk
// has, so divide the count among the ranks. A count below the number of ranks can only come from
// `ompthreads`, which is already for each rank. Returns whether PBS had set the variable.
bool divide_pbs_threads(SchedulerAllocation& allocation, Environment& inherited) {
  const std::string_view text = inherited.get(kOpenMpThreads).value_or("");
  const uint32_t chunk = parse_number<uint32_t>(text).value_or(0);
  if (find_scheduler(inherited) != Scheduler::kPbs || chunk == 0 || inherited.get("NCPUS") != text)
    return false;
  const uint32_t ranks = std::max(allocation.hosts.front().slots(), 1U);
  const uint32_t each = chunk < ranks ? chunk : chunk / ranks;
  for (v1::HostGrant& host : allocation.hosts) host.set_cpus_per_slot(each);
  inherited.set(kOpenMpThreads, std::to_string(each));
  return true;
}

}  // namespace

Result<SchedulerAllocation> read_grant(const Environment& chosen, Environment& inherited,
                                       Invocation& run) {
  v1::Placement& placement = *run.spec.mutable_placement();
  const bool are_threads_chosen = chosen.get(kOpenMpThreads).has_value();
  const bool had_matched_threads = drop_matched_threads(inherited) && !are_threads_chosen;
  if (const std::optional<ParentRank> parent = find_parent_rank(inherited);
      parent && may_nest(run)) {
    placement.set_within_parent(true);
    // The rank's script may have set the same count itself, and then expects that many threads.
    placement.set_threads_follow_binding(had_matched_threads);
    if (had_matched_threads) placement.set_shares_hosts_from(1);
    return SchedulerAllocation{{parent->grant}};
  }
  forget_parent_rank(inherited);
  Environment variables = inherited;
  variables.put_all(chosen.entries());
  SchedulerAllocation allocation = RANKD_TRY(read_allocation(variables));
  if (!are_threads_chosen && !allocation.hosts.empty())
    placement.set_threads_follow_binding(divide_pbs_threads(allocation, inherited));
  return allocation;
}

}  // namespace rankd
