#include "lib/session/run/task_room.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/model/job/claims.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {
namespace {

uint32_t count_planned_ranks(const v1::Plan& plan) {
  return std::accumulate(plan.app_sizes().begin(), plan.app_sizes().end(), 0U);
}

// On one host, a job with too many ranks runs all the same. In a study of sizes, such a task's time
// would look like any other's.
Result<> check_has_slots(const v1::JobSpec& spec, const v1::Plan& plan) {
  if (spec.placement().oversubscribe() || spec.placement().dialect() != v1::DIALECT_OPENMPI ||
      count_planned_ranks(plan) <= plan.slots()) {
    return {};
  }
  return fail("{} ranks do not fit in {}; add hosts or pass --oversubscribe",
              count_planned_ranks(plan), counted(plan.slots(), "slot"));
}

}  // namespace

Result<> check_tasks_fit(const PreparedSweep& sweep, const TaskPlanner& plan) {
  if (sweep.sizes.patterns().empty()) return {};
  std::set<uint32_t> tried;
  for (uint32_t task = 0; (task = sweep.next_left(task)) < sweep.items.size(); ++task) {
    // A site may limit a job's time, so the longest time limit is tried too.
    if (!tried.insert(sweep.sizes.shape_of(task)).second && task != sweep.sizes.longest_task())
      continue;
    const v1::JobSpec spec = sweep.sized_spec(task);
    const Result<v1::Plan> made = plan(spec);
    if (made && !sweep.sizes.have_shapes()) continue;
    Result<> fits = made ? check_has_slots(spec, *made) : Failure(made.error());
    if (fits || fits.error().kind == ErrorKind::kBusy) continue;
    if (fits.error().kind == ErrorKind::kUnavailable) return fits;
    return fail("{} cannot run with {}: {}", name_task(task, sweep.items),
                sweep.sizes.describe(sweep.items.values_of(task)), fits.error().message);
  }
  return {};
}

TaskRoom::Load::Load(ClusterOffer idle) : offer(std::move(idle)) {
  for (NodeOffer& node : offer.nodes) {
    positions.emplace(node.name, positions.size());
    node.holdings = {{"its other tasks"}};
  }
}

void TaskRoom::Load::add(const v1::Plan& plan) {
  for (const v1::NodePlan& node_plan : plan.nodes()) {
    ranks[node_plan.host()] += node_plan.ranks_size();
    const auto position = positions.find(node_plan.host());
    if (position == positions.end()) continue;
    Holding& held = offer.nodes[position->second].holdings[0];
    const Resources more = read_held_resources(node_plan).value_or(Resources());
    held.cpus |= more.cpus;
    held.gpus |= more.gpus;
    held.gpu_seats += GpuSeats::of(node_plan);
  }
}

TaskRoom::TaskRoom(ClusterOffer idle, const v1::JobSpec& spec,
                   const std::map<std::string, uint32_t>& slots)
    : idle_(std::move(idle)) {
  // The planner says which node a name such as "localhost" or "+n2" stands for.
  v1::JobSpec one_rank;
  one_rank.add_apps()->mutable_placement()->set_size(1);
  *one_rank.mutable_placement()->mutable_grant() = spec.placement().grant();
  v1::Host& host = *one_rank.mutable_placement()->add_hosts();
  for (const auto& [name, count] : slots) {
    host.set_name(name);
    const Result<v1::Plan> plan = plan_job(one_rank, idle_);
    if (!plan) continue;
    const NodeOffer& node =
        *std::ranges::find(idle_.nodes, plan->nodes(0).host(), &NodeOffer::name);
    const size_t cores = spec.placement().layout().hardware_threads()
                             ? node.cpus.size()
                             : node.topology->count_cores(node.cpus);
    if (count < cores) limits_[name] = {node.name, count};
  }
}

std::optional<TaskRoom::Fit> TaskRoom::find(v1::JobSpec spec, uint32_t before) const {
  spec.mutable_placement()->set_if_busy(v1::IF_BUSY_FAIL);
  spec.mutable_placement()->set_skip_unavailable_hosts(true);
  Result<v1::Plan> alone = plan_job(spec, idle_);
  // The controller may know of more nodes, so the task is left to it.
  if (!alone) return Fit();
  if (plans_.empty() || plans_.begin()->first >= before) return Fit{*std::move(alone)};
  Load load(idle_);
  for (const auto& [task, plan] : plans_) {
    if (task < before) load.add(plan);
  }
  return find_under(std::move(spec), *alone, load);
}

// `alone` is the task's plan on the idle nodes.
std::optional<TaskRoom::Fit> TaskRoom::find_under(v1::JobSpec spec, const v1::Plan& alone,
                                                  const Load& load) const {
  Fit fit;
  std::map<std::string, uint32_t> free_slots;
  if (!limits_.empty()) {
    fit.hosts.emplace();
    for (v1::Host host : spec.placement().hosts()) {
      if (const auto limit = limits_.find(host.name()); limit != limits_.end()) {
        const auto& [node, slots] = limit->second;
        const auto used = load.ranks.find(node);
        host.set_slots(slots - std::min(slots, used == load.ranks.end() ? 0 : used->second));
        if (!free_slots.emplace(node, host.slots()).second || host.slots() == 0) continue;
      }
      fit.hosts->Add(std::move(host));
    }
    if (fit.hosts->empty()) return std::nullopt;
    *spec.mutable_placement()->mutable_hosts() = *fit.hosts;
  }
  Result<v1::Plan> plan = plan_job(spec, load.offer);
  // Fewer hosts or slots must not make a task without -n smaller.
  if (!plan || !std::ranges::equal(plan->app_sizes(), alone.app_sizes())) {
    return std::nullopt;
  }
  for (const v1::NodePlan& node : plan->nodes()) {
    const auto left = free_slots.find(node.host());
    if (left != free_slots.end() && std::cmp_greater(node.ranks_size(), left->second))
      return std::nullopt;
  }
  fit.plan = *std::move(plan);
  return fit;
}

uint32_t TaskRoom::count_fitting(const v1::JobSpec& spec) const {
  v1::JobSpec asked = spec;
  asked.mutable_placement()->set_if_busy(v1::IF_BUSY_FAIL);
  const Result<v1::Plan> alone = plan_job(asked, idle_);
  if (!alone) return 1;
  Load load(idle_);
  load.add(*alone);
  uint32_t count = 1;
  for (; count < kMostParallelTasks; ++count) {
    const std::optional<Fit> fit = find_under(asked, *alone, load);
    if (!fit) break;
    load.add(fit->plan);
  }
  return count;
}

}  // namespace rankd
