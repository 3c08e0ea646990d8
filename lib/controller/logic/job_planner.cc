#include "lib/controller/logic/job_planner.h"

#include <algorithm>
#include <utility>

#include "lib/base/sets/host_list.h"
#include "lib/controller/logic/entitlements.h"
#include "lib/controller/logic/nesting.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/job/layout.h"
#include "lib/model/job/preparation.h"

namespace rankd {
namespace {

uint32_t count_ranks(const v1::Plan& plan) {
  uint32_t size = 0;
  for (const uint32_t app_size : plan.app_sizes()) size += app_size;
  return size;
}

// A job that takes as many ranks as fit does not shrink just to keep away from a host.
Result<v1::Plan> plan_avoiding(const v1::JobSpec& spec, const ClusterOffer& offer) {
  const auto& avoided = spec.placement().avoided_hosts();
  if (avoided.empty()) return plan_job(spec, offer);
  const std::set<std::string_view> names(avoided.begin(), avoided.end());
  ClusterOffer others = offer;
  for (NodeOffer& node : others.nodes) {
    if (names.contains(node.name)) node.unavailable = "avoided";
  }
  Result<v1::Plan> plan = plan_job(spec, others);
  const int former_hosts = spec.placement().former_hosts_size();
  if (is_busy(plan) || (plan && plan->nodes_size() >= former_hosts)) return plan;
  Result<v1::Plan> whole = plan_job(spec, offer);
  return !plan || (whole && count_ranks(*whole) > count_ranks(*plan)) ? whole : plan;
}

Result<v1::Plan> plan_and_check(const v1::JobSpec& spec, const ClusterOffer& offer) {
  v1::Plan plan = RANKD_TRY(plan_avoiding(spec, offer));
  RANKD_TRY(check_commands(spec, count_ranks(plan)));
  return plan;
}

}  // namespace

Applicant JobPlanner::applicant(const wire::JobHeader& header,
                                std::set<JobId> enclosing_jobs) const {
  return {.uid = has_many_users_ ? std::optional(header.uid()) : std::nullopt,
          .enclosing_jobs = std::move(enclosing_jobs),
          .allocation = header.allocation()};
}

Result<ClusterOffer> JobPlanner::offer(const wire::JobHeader& header,
                                       std::set<JobId> enclosing_jobs, JobId previous_attempt) {
  Applicant asker = applicant(header, std::move(enclosing_jobs));
  asker.previous_attempt = previous_attempt;
  ClusterOffer offer{.origin = header.origin(), .standalone = standalone_};
  if (header.allocation() == 0) {
    offer.nodes.reserve(nodes_.all().size());
    for (const auto& [name, node] : nodes_.all())
      offer.nodes.push_back(make_offer(node, ledger_.on(node), asker));
    return offer;
  }
  const v1::Allocation* allocation = RANKD_TRY(allocations_.find(header.allocation()));
  for (const v1::Allocation::Host& host : allocation->hosts()) {
    const Node& whole = nodes_.at(host.name());
    const Reservation& reserved = ledger_.on(whole).allocations.at(header.allocation());
    NodeOffer& node = offer.nodes.emplace_back(make_offer(whole, ledger_.on(whole), asker));
    node.cpus &= reserved.cpus;
    node.gpus &= reserved.gpus;
    node.mems = reserved.mems;
  }
  return offer;
}

// The planner knows nothing of memory. Where its choice lacks some, it is asked again, with the
// cores that have none shown as held.
Result<v1::Plan> JobPlanner::plan_on(const wire::JobHeader& header, const v1::JobSpec& spec,
                                     ClusterOffer offer, Memory memory) {
  if (!has_many_users_) return plan_and_check(spec, offer);
  for (NodeOffer& node : offer.nodes) {
    if (has_failed_on_(JobId(header.job()), node.name))
      node.unavailable = "unable to start the job";
  }
  const Entitlements entitlements(nodes_, ledger_, jobs_, header, spec);
  RANKD_TRY(entitlements.rule_out_nodes(offer));
  if (only_holds_files(spec)) {
    for (NodeOffer& node : offer.nodes) {
      node.holdings.clear();
      node.gpus = {};
    }
    return plan_and_check(spec, offer);
  }
  v1::Plan plan = RANKD_TRY(plan_and_check(spec, offer));
  entitlements.add_to(plan);
  const Result<> fits = memory == Memory::kAllFree ? Result<>() : entitlements.check_memory(plan);
  if (fits) return plan;
  entitlements.hold_cores_without_memory(offer);
  Result<v1::Plan> other = plan_and_check(spec, offer);
  if (!other) return Failure(fits.error());
  entitlements.add_to(*other);
  RANKD_TRY(entitlements.check_memory(*other));
  return other;
}

bool is_busy(const Result<v1::Plan>& plan) {
  return !plan &&
         (plan.error().kind == ErrorKind::kBusy || plan.error().kind == ErrorKind::kOverLimit);
}

Result<v1::Plan> JobPlanner::plan(const wire::JobHeader& header, const v1::JobSpec& spec,
                                  const v1::User* owner) {
  if (runs_within_parent(header, spec))
    return within_limits(plan_within_parent(header, spec), header, spec, owner);
  Result<v1::Plan> plan = within_limits(plan_behind(header, spec), header, spec, owner);
  if (!plan && header.has_spawner()) return plan_spawn(header, spec);
  if (!is_busy(plan) || header.parent() == 0) return plan;
  // A rank that waited for its own job's cores would wait for ever.
  plan = plan_on(
      header, spec,
      RANKD_TRY(offer(header, enclosing_jobs(header), ledger_.find_inheritance(header, spec))));
  if (plan) {
    for (v1::NodePlan& node_plan : *plan->mutable_nodes()) node_plan.set_crowded(true);
  }
  return within_limits(std::move(plan), header, spec, owner);
}

// A limit counts before busy cores do, so that a job never keeps others from cores that it may not
// have.
Result<v1::Plan> JobPlanner::within_limits(Result<v1::Plan> plan, const wire::JobHeader& header,
                                           const v1::JobSpec& spec, const v1::User* owner) {
  if (owner == nullptr || !quotas_.apply_to(*owner)) return plan;
  if (plan) {
    RANKD_TRY(quotas_.check_start(*owner, header, spec, *plan));
  } else if (const Result<v1::Plan> idle = is_busy(plan) ? plan_idle(header, spec) : plan) {
    RANKD_TRY(quotas_.check_start(*owner, header, spec, *idle));
  }
  return plan;
}

std::set<JobId> JobPlanner::enclosing_jobs(const wire::JobHeader& header) {
  std::set<JobId> enclosing;
  for (const Job* job = jobs_.find(JobId(header.parent())); job != nullptr;
       job = jobs_.find(JobId(job->header.parent()))) {
    enclosing.insert(job->id());
  }
  return enclosing;
}

// The grant is the submitter's word, so the offer is limited to what the parent has on that host.
// A parent without GPUs leaves its ranks the choice of any that are free, unless it cannot see
// them.
Result<v1::Plan> JobPlanner::plan_within_parent(const wire::JobHeader& header,
                                                const v1::JobSpec& spec) {
  const Job* parent = jobs_.find(JobId(header.parent()));
  if (parent == nullptr) return fail_as(ErrorKind::kConflict, "job {} has ended", header.parent());
  RANKD_TRY(parent->check_running());
  const auto& grant = spec.placement().grant();
  const std::string host = grant.empty() ? header.origin() : grant[0].name();
  const v1::Plan& outer = parent->record.plan();
  const auto node_plan = std::ranges::find(outer.nodes(), host, &v1::NodePlan::host);
  if (node_plan == outer.nodes().end())
    return fail("job {} has no rank on {:.255}", header.parent(), host);

  const Node& whole = nodes_.at(host);
  Applicant asker = applicant(header, enclosing_jobs(header));
  asker.previous_attempt = ledger_.find_inheritance(header, spec);
  asker.parent = parent->id();
  NodeOffer node = make_offer(whole, ledger_.on(whole), asker);
  const Resources parents = footprint_of(outer, *node_plan);
  node.cpus &= parents.cpus;
  if (!parents.gpus.empty() || node_plan->has_visible_gpus())
    node.gpus &= visible_gpus_of(outer, *node_plan);
  const auto& reservations = ledger_.on(whole).allocations;
  if (const auto reserved = reservations.find(header.allocation());
      reserved != reservations.end()) {
    node.gpus &= reserved->second.gpus;
    node.mems = reserved->second.mems;
  }
  return plan_on(header, spec, {.nodes = {std::move(node)}, .origin = host, .is_parents = true});
}

// With too few free cores, spawned ranks run unbound on the CPUs of the job that was submitted.
Result<v1::Plan> JobPlanner::plan_spawn(const wire::JobHeader& header, v1::JobSpec spec) {
  const Job& root = *jobs_.find(JobId(header.parent()));
  const v1::Plan& parent = root.record.plan();
  ClusterOffer cluster{.origin = header.origin()};
  const auto is_in_family = [&](const auto& held) {
    const Job* job = jobs_.find(held.first);
    return job != nullptr && job->record.planned() &&
           (job == &root || root.children.contains(held.first));
  };
  // The family has no cores left on a node that was lost, even if that is back.
  const auto state_of = [&](const v1::NodePlan& node_plan) {
    const Node& node = nodes_.at(node_plan.host());
    return std::ranges::any_of(ledger_.on(node).jobs, is_in_family) ? node.state
                                                                    : v1::NODE_STATE_DOWN;
  };
  const bool any_up = std::ranges::count(parent.nodes(), v1::NODE_STATE_UP, state_of) > 0;
  for (const v1::NodePlan& node_plan : parent.nodes()) {
    NodeOffer& node =
        cluster.nodes.emplace_back(node_plan.host(), nodes_.at(node_plan.host()).topology);
    if (state_of(node_plan) == v1::NODE_STATE_DOWN) {
      node.unavailable = "no longer part of the job";
    } else if (state_of(node_plan) == v1::NODE_STATE_SILENT && any_up) {
      node.unavailable = "out of contact";
    }
    node.cpus = RANKD_TRY(read_bound_cpus(parent, node_plan));
  }
  spec.clear_placement();
  spec.mutable_placement()->set_oversubscribe(true);
  spec.mutable_placement()->set_if_busy(v1::IF_BUSY_SHARE);
  spec.mutable_placement()->mutable_layout()->mutable_unpinned();
  // The family's memory has been counted.
  v1::Plan plan = RANKD_TRY(plan_on(header, spec, std::move(cluster), Memory::kAllFree));
  for (v1::NodePlan& node_plan : *plan.mutable_nodes()) {
    node_plan.set_crowded(true);
    // The parent's ranks may end first.
    const auto held = std::ranges::find(parent.nodes(), node_plan.host(), &v1::NodePlan::host);
    node_plan.set_held_cpus(held->held_cpus());
  }
  return plan;
}

Result<v1::Plan> JobPlanner::plan_behind(const wire::JobHeader& header, const v1::JobSpec& spec) {
  const JobId previous = ledger_.find_inheritance(header, spec);
  ClusterOffer cluster = RANKD_TRY(offer(header, {}, previous));
  // What a resource manager has set aside is not there to be shared.
  if (spec.placement().if_busy() == v1::IF_BUSY_SHARE) {
    for (NodeOffer& node : cluster.nodes) {
      for (const auto& [id, held] : ledger_.on(nodes_.at(node.name)).allocations) {
        if (id == header.allocation()) continue;
        node.cpus -= held.cpus;
        node.gpus -= held.gpus;
      }
    }
  }
  if (!waiters_.empty()) {
    for (NodeOffer& node : cluster.nodes) {
      const auto waiter = waiters_.find({header.allocation(), node.name});
      if (waiter == waiters_.end() || ledger_.on(nodes_.at(node.name)).holdovers.contains(previous))
        continue;
      const Job* first = jobs_.find(waiter->second);
      node.holdings.push_back({fmt::format("job {} (waiting)", waiter->second.value), node.cpus,
                               node.gpus, first != nullptr && first->header.uid() != header.uid()});
    }
  }
  return plan_on(header, spec, std::move(cluster));
}

Result<v1::Plan> JobPlanner::plan_idle(const wire::JobHeader& header, const v1::JobSpec& spec) {
  ClusterOffer cluster = RANKD_TRY(offer(header));
  for (NodeOffer& node : cluster.nodes) node.holdings.clear();
  return plan_on(header, spec, std::move(cluster), Memory::kAllFree);
}

void JobPlanner::add_waiter(const Job& job, const std::set<std::string>& hosts) {
  for (const std::string& host : hosts)
    waiters_.try_emplace({job.header.allocation(), host}, job.id());
}

bool JobPlanner::has_free_core(const wire::JobHeader& header) {
  const ClusterOffer cluster = offer(header).value_or(ClusterOffer());
  return std::ranges::any_of(cluster.nodes, [&](const NodeOffer& node) {
    if (!node.unavailable.empty() || waiters_.contains({header.allocation(), node.name}))
      return false;
    CpuSet free = node.cpus;
    for (const Holding& holding : node.holdings) free -= holding.cpus;
    return !free.empty();
  });
}

std::string JobPlanner::missing_nodes(const Job& job) {
  ClusterOffer cluster = offer(job.header).value_or(ClusterOffer());
  std::map<std::string, std::string> absences;
  for (NodeOffer& node : cluster.nodes) {
    node.holdings.clear();
    if (!node.unavailable.empty()) absences[node.name] = std::exchange(node.unavailable, {});
  }
  if (absences.empty()) return {};
  const v1::Plan plan = plan_on(job.header, job.record.spec(), std::move(cluster), Memory::kAllFree)
                            .value_or(v1::Plan());
  std::map<std::string, std::vector<std::string>> hosts_by_absence;
  for (const v1::NodePlan& node_plan : plan.nodes()) {
    const auto absence = absences.find(node_plan.host());
    if (absence != absences.end()) hosts_by_absence[absence->second].push_back(node_plan.host());
  }
  std::string text;
  for (const auto& [absence, hosts] : hosts_by_absence) {
    text += fmt::format("{}{} {} {}", text.empty() ? "" : ", and ", compress_host_list(hosts),
                        hosts.size() == 1 ? "is" : "are", absence);
  }
  return text;
}

}  // namespace rankd
