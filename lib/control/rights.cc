#include "lib/control/rights.h"

#include <algorithm>

namespace rankd {

Result<> Rights::check_served(const Caller& caller, const wire::Request& request) const {
  const bool only_reads = request.has_list_jobs() || request.has_list_nodes() ||
                          request.has_list_allocations() || request.has_list_usage() ||
                          request.has_get_job() || request.has_list_ranks();
  if (caller.read_only && !only_reads)
    return fail_as(ErrorKind::kDenied, "a read-only certificate does not allow that");
  if (!settings_.owner || caller.resource_manager || caller.user.uid() == *settings_.owner)
    return {};
  return fail_as(ErrorKind::kDenied, "this cluster serves only its owner, uid {}",
                 *settings_.owner);
}

// A login node may vouch for any user, and a compute node only for those who have a job or an
// allocation on it. So whoever breaks into a compute node gains only the users who already run
// there.
bool Rights::is_vouched_for(const Caller& caller) const {
  if (settings_.owner || caller.resource_manager || caller.login) return true;
  const Node& node = nodes_.at(caller.node);
  const auto owns_job = [&](const auto& entry) {
    return jobs_.find(entry.first)->header.uid() == caller.user.uid();
  };
  const auto owns_allocation = [&](const auto& entry) {
    return allocations_.all().at(entry.first).uid() == caller.user.uid();
  };
  return std::ranges::any_of(node.jobs, owns_job) ||
         std::ranges::any_of(node.allocations, owns_allocation);
}

Result<> Rights::check_administrator(const Caller& caller) const {
  if (settings_.owner || caller.resource_manager || (caller.login && caller.user.uid() == 0)) {
    return {};
  }
  return fail_as(ErrorKind::kDenied,
                 "only root on a login node, or a resource manager, may do that");
}

Result<> Rights::check_may_allocate(const Caller& caller) {
  if (caller.resource_manager) return {};
  return fail_as(ErrorKind::kDenied,
                 "only a resource manager may make an allocation or change one");
}

Result<> Rights::check_may_submit(const Caller& caller, const v1::SubmitJobRequest& request) const {
  if (!request.user().empty() && !caller.resource_manager) {
    return fail_as(ErrorKind::kDenied, "only a resource manager may name the user");
  }
  if (settings_.owner && caller.user.uid() != *settings_.owner) {
    return fail_as(ErrorKind::kDenied, "this cluster runs jobs only as uid {}", *settings_.owner);
  }
  if (!settings_.owner && caller.user.uid() == 0 && !settings_.allow_root) {
    return fail_as(ErrorKind::kDenied,
                   "this cluster does not run jobs as root; see allow_root in rankctld.toml");
  }
  if (!is_vouched_for(caller)) {
    return fail_as(ErrorKind::kDenied,
                   "{} is a compute node, and you have no job or allocation on it; submit from a "
                   "login node",
                   caller.node);
  }
  return {};
}

Result<> Rights::check_may_run_in(const Caller& caller, uint64_t allocation) const {
  if (allocation == 0) return {};
  const v1::Allocation* found = RANKD_TRY(allocations_.find(allocation));
  if (allocations_.all().at(allocation).uid() == caller.user.uid()) return {};
  return fail_as(ErrorKind::kDenied, "allocation {} is for {}", allocation, found->user());
}

Result<> Rights::check_is_allocated(uint64_t allocation) const {
  if (allocation != 0 || !settings_.allocations_only) return {};
  return fail_as(ErrorKind::kDenied,
                 "this cluster runs jobs only in allocations; get one from its resource manager, "
                 "and name it with --allocation or RANKD_ALLOCATION");
}

// A resource manager names no user when it only plans.
Result<> Rights::check_may_plan_in(const Caller& caller, uint64_t allocation) const {
  if (caller.resource_manager) return {};
  RANKD_TRY(check_is_allocated(allocation));
  return check_may_run_in(caller, allocation);
}

Result<> Rights::check_may_reach(const Caller& caller, const Job& job) const {
  const bool is_owner = job.header.uid() == caller.user.uid();
  if (is_owner && (job.header.origin() == caller.node || is_vouched_for(caller))) return {};
  if (check_administrator(caller)) return {};
  return fail_as(ErrorKind::kDenied, "job {} belongs to {}{}", job.id().value,
                 job.record.owner().name(), is_owner ? "; reach it from a login node" : "");
}

bool Rights::may_nest_in(const Caller& caller, const Job& outer) {
  return outer.header.uid() == caller.user.uid();
}

bool Rights::may_reach(const Job& job, const Job& other) {
  return job.header.uid() == other.header.uid();
}

// The nodes of a personal cluster share one certificate, whose name is "*".
Result<> Rights::check_node_name(const std::string& certified, const std::string& name) const {
  if (certified == name || (certified == "*" && settings_.owner)) return {};
  return fail_as(ErrorKind::kDenied, "it calls itself {}, but its certificate is for {}", name,
                 certified);
}

}  // namespace rankd
