#include "lib/controller/logic/rights.h"

#include <algorithm>
#include <set>

#include "lib/base/sets/host_list.h"
#include "lib/model/job/request_properties.h"

namespace rankd {

Result<> Rights::check_served(const Caller& caller, const wire::Request& request) const {
  using enum RequestProperties::Role;
  const RequestProperties::Role role = properties_of(request).role;
  if (caller.read_only && role != kReader)
    return fail_as(ErrorKind::kDenied, "a read-only certificate does not allow that");
  if (settings_.owner && !caller.resource_manager && caller.user.uid() != *settings_.owner) {
    return fail_as(ErrorKind::kDenied, "this cluster serves only its owner, uid {}",
                   *settings_.owner);
  }
  if (role == kAdministrator && !is_administrator(caller)) {
    return fail_as(ErrorKind::kDenied,
                   "only root on a login node, or a resource manager, may do that");
  }
  if (role == kResourceManager && !caller.resource_manager) {
    return fail_as(ErrorKind::kDenied,
                   "only a resource manager may make an allocation or change one");
  }
  return {};
}

bool Rights::is_administrator(const Caller& caller) const {
  return settings_.owner || caller.resource_manager || (caller.login && caller.user.uid() == 0);
}

bool Rights::is_on_compute_node(const Caller& caller) const {
  return !settings_.owner && !caller.resource_manager && !caller.login;
}

// The caller's launched jobs on the node that the caller is on.
std::vector<const Job*> Rights::jobs_beside(const Caller& caller) const {
  std::vector<const Job*> found;
  for (const auto& [id, tenancy] : ledger_.on(nodes_.at(caller.node)).jobs) {
    if (const Job* job = jobs_.find(id); tenancy.uid == caller.user.uid() && job->record.planned())
      found.push_back(job);
  }
  return found;
}

bool Rights::is_allocated_beside(const Caller& caller, uint64_t allocation) const {
  return ledger_.on(nodes_.at(caller.node)).allocations.contains(allocation) &&
         allocations_.all().at(allocation).uid() == caller.user.uid();
}

Result<v1::User> Rights::admit_from_node(const Caller& caller, wire::JobHeader& header) const {
  if (!is_on_compute_node(caller)) return caller.user;
  const v1::User* known = nullptr;
  std::set<std::string, NaturalOrder> hosts;
  const std::vector<const Job*> jobs = jobs_beside(caller);
  for (const Job* job : jobs) {
    if (job->header.allocation() != header.allocation() ||
        (header.parent() != 0 && header.parent() != job->id().value)) {
      continue;
    }
    known = &job->record.owner();
    for (const v1::NodePlan& node_plan : job->record.plan().nodes()) hosts.insert(node_plan.host());
  }
  if (known == nullptr && is_allocated_beside(caller, header.allocation())) {
    const wire::StoredAllocation& stored = allocations_.all().at(header.allocation());
    if (stored.has_owner()) known = &stored.owner();
  }
  if (known == nullptr) {
    const bool has_other =
        !jobs.empty() ||
        std::ranges::any_of(ledger_.on(nodes_.at(caller.node)).allocations,
                            [&](auto& entry) { return is_allocated_beside(caller, entry.first); });
    return fail_as(ErrorKind::kDenied, "{} is a compute node, and {}; submit from a login node",
                   caller.node,
                   has_other ? "takes jobs only for the job or allocation that you have on it"
                             : "you have no job or allocation on it");
  }
  if (header.allocation() == 0)
    header.set_allowed_hosts(compress_host_list(std::vector(hosts.begin(), hosts.end())));
  // The caller may have given up some of those groups, or have made another one the primary.
  v1::User user = *known;
  const auto is_known = [&](uint32_t gid) {
    return gid == known->gid() || std::ranges::count(known->groups(), gid) > 0;
  };
  if (is_known(caller.user.gid())) user.set_gid(caller.user.gid());
  // A resource manager's job has the groups of the user database.
  if (user.member_of().empty()) *user.mutable_member_of() = known->groups();
  user.clear_groups();
  for (const uint32_t gid : caller.user.groups()) {
    if (is_known(gid)) user.add_groups(gid);
  }
  return user;
}

// A compute node reaches the jobs that run on it, those in its allocations, those that it has
// submitted and that have not ended, and those that it has submitted since one of its jobs began.
bool Rights::is_within_reach(const Caller& caller, const Job& job) const {
  const bool came_from_here = job.header.origin() == caller.node;
  if (!is_on_compute_node(caller) || (came_from_here && !job.ended()) ||
      is_allocated_beside(caller, job.header.allocation())) {
    return true;
  }
  const auto root_of = [](const Job& member) {
    return member.is_spawned() ? JobId(member.header.parent()) : member.id();
  };
  return std::ranges::any_of(jobs_beside(caller), [&](const Job* beside) {
    return root_of(*beside) == root_of(job) ||
           (came_from_here && beside->record.planned_ns() <= job.summary().submitted_ns());
  });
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
  if (is_owner && is_within_reach(caller, job)) return {};
  if (is_administrator(caller)) return {};
  return fail_as(ErrorKind::kDenied, "job {} belongs to {}{}", job.id().value,
                 job.record.owner().name(), is_owner ? "; reach it from a login node" : "");
}

bool Rights::may_see_item(const Caller& caller, const v1::JobSummary& summary) const {
  if (caller.read_only) return false;
  if (is_administrator(caller)) return true;
  if (summary.uid() != caller.user.uid()) return false;
  if (!is_on_compute_node(caller)) return true;
  const Job* job = jobs_.find(JobId(summary.job()));
  return job != nullptr && is_within_reach(caller, *job);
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
