// A job is first planned as if the cluster were idle. That settles its size, whether it fits at
// all, and how far its defaults are relaxed. Only if this plan collides with another job is the job
// planned again around the holdings. So a busy cluster can move or delay a job, but never changes
// its shape.
#include "lib/model/placement/planner.h"

#include <algorithm>
#include <map>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/placement/mapping.h"
#include "lib/model/placement/nic_choice.h"
#include "lib/model/placement/spares.h"

namespace rankd {
namespace {

struct Attempt {
  PlanBuilder builder;
  Fallback fallback = Fallback::kNone;
  bool gave_way = false;
};

bool has_exact_places(const v1::Placement& placement) {
  return std::ranges::any_of(placement.ranks(), [](const v1::RankPlace& place) {
    return !place.cpus().empty() || !place.cores().empty();
  });
}

Result<> check_request(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  if (spec.apps().empty()) return fail("the job has no program");
  if (!v1::Dialect_IsValid(placement.dialect()) || !v1::IfBusy_IsValid(placement.if_busy()) ||
      !v1::NicChoice_IsValid(placement.nic_choice())) {
    return fail("the placement has a setting that this version of rankd does not know");
  }
  uint64_t size = 0;
  for (const v1::App& app : spec.apps()) size += app.placement().size();
  if (std::max<uint64_t>(size, placement.ranks().size()) > kMaxRanks)
    return fail("a job may have at most {} ranks", kMaxRanks);
  const auto has_devices = [](const v1::RankPlace& place) {
    return !place.mems().empty() || !place.gpus().empty() ||
           place.mem_policy() != v1::MEMORY_POLICY_NONE;
  };
  if (!has_exact_places(placement) && std::ranges::any_of(placement.ranks(), has_devices)) {
    return fail("a rank that is given memory or GPUs must be given CPUs too");
  }
  return {};
}

Result<Attempt> attempt(const v1::JobSpec& spec, const HostSelection& hosts, Fallback fallback,
                        const PlanBuilder* idle_plan) {
  Attempt made{PlanBuilder(hosts, idle_plan), fallback};
  if (has_exact_places(spec.placement())) {
    RANKD_TRY(place_exactly(spec, made.builder));
  } else {
    made.gave_way = RANKD_TRY(map_job(spec, fallback, made.builder));
  }
  return made;
}

Result<Attempt> plan_idle(const v1::JobSpec& spec, const HostSelection& hosts,
                          const ClusterOffer& offer) {
  // No host list or scheduler has set the slots of such a job. It has only the resources of the
  // place where it was started.
  const bool is_alone = spec.placement().within_parent()
                            ? hosts.source == HostSelection::Source::kGrant
                            : offer.standalone && hosts.source == HostSelection::Source::kCluster;
  const Fallback last =
      spec.placement().oversubscribe() || is_alone ? Fallback::kOversubscribed : Fallback::kUnbound;
  for (int step = 0;; ++step) {
    const auto fallback = static_cast<Fallback>(step);
    Result<Attempt> made = attempt(spec, hosts, fallback, nullptr);
    if (made || made.error().kind != ErrorKind::kBusy) return made;
    if (fallback == last) return fail("{}", made.error().message);
  }
}

// The resources of one host that a plan needs and that other jobs hold.
struct Collision {
  HostIndex host = 0;
  std::vector<Holding> holdings;
};

std::vector<Collision> find_collisions(const PlanBuilder& builder) {
  std::vector<Collision> collisions;
  std::map<const NodeState*, CpuSet> needs;
  for (const HostIndex host : builder.used_hosts()) {
    const NodeOffer& node = *builder.selection().hosts[host].node;
    if (node.holdings.empty()) continue;
    const NodeState& state = builder.used_state(host);
    const auto [need, fresh] = needs.try_emplace(&state);
    if (fresh) need->second = held_cpus(state);
    Collision collision{host};
    for (const Holding& holding : node.holdings) {
      if (holding.cpus.intersects(need->second) ||
          holding.gpus.intersects(cards_of(state.taken_gpus)))
        collision.holdings.push_back(holding);
    }
    if (!collision.holdings.empty()) collisions.push_back(std::move(collision));
  }
  return collisions;
}

// Describes the collisions, as in "the job needs 4 cores, but job 17 holds CPUs 0-5 on n1".
std::string describe(const PlanBuilder& builder, const std::vector<Collision>& collisions) {
  constexpr size_t kHoldingsShown = 6;
  size_t cores = 0;
  size_t gpus = 0;
  std::map<const NodeState*, size_t> cores_of;
  for (const HostIndex host : builder.used_hosts()) {
    const NodeState& state = builder.used_state(host);
    const auto [entry, fresh] = cores_of.try_emplace(&state);
    if (fresh) entry->second = state.topology->count_cores(state.taken);
    cores += entry->second;
    gpus += state.taken_gpus.size();
  }
  std::string text = "the job needs " + counted(cores, "core");
  if (gpus != 0) text += " and " + counted(gpus, "GPU");
  size_t shown = 0;
  for (const Collision& collision : collisions) {
    for (const Holding& holding : collision.holdings) {
      if (++shown > kHoldingsShown) continue;
      text += fmt::format("{}{} holds ", shown == 1 ? ", but " : ", ", holding.holder);
      if (!holding.cpus.empty())
        text +=
            fmt::format("CPU{} {}", holding.cpus.size() == 1 ? "" : "s", holding.cpus.to_string());
      if (!holding.gpus.empty()) {
        text += fmt::format("{}GPU{} {}", holding.cpus.empty() ? "" : " and ",
                            holding.gpus.size() == 1 ? "" : "s", holding.gpus.to_string());
      }
      text += fmt::format(" on {}", builder.selection().hosts[collision.host].node->name);
    }
  }
  if (shown > kHoldingsShown)
    text += fmt::format(", and there are {} more", shown - kHoldingsShown);
  return text;
}

uint32_t count_slots(const v1::JobSpec& spec, const HostSelection& hosts) {
  const bool threads = spec.placement().layout().hardware_threads();
  uint64_t total = 0;
  const NodeOffer* previous = nullptr;
  size_t cores = 0;
  for (const HostIndex index : hosts.usable) {
    const SelectedHost& host = hosts.hosts[index];
    const NodeOffer& node = *host.node;
    if (host.slots == 0 && (previous == nullptr || previous->topology != node.topology ||
                            previous->cpus != node.cpus)) {
      cores = threads ? node.cpus.size() : node.topology->count_cores(node.cpus);
      previous = &node;
    }
    const size_t slots = host.slots != 0 ? host.slots : cores;
    total += host.granted_slots != 0 ? std::min<size_t>(slots, host.granted_slots) : slots;
  }
  return static_cast<uint32_t>(std::min<uint64_t>(total, kMaxRanks));
}

void hold_nothing(v1::Plan& plan) {
  for (v1::NodePlan& node : *plan.mutable_nodes()) {
    node.clear_held_cpus();
    node.clear_held_gpus();
    node.clear_shared_gpus();
    node.clear_spare_cpus();
  }
}

// Lets every rank run on all the CPUs of its grant. Each rank keeps its GPUs.
void unbind(const CpuSet& excluded, const PlanBuilder& builder, v1::Plan& plan) {
  const auto bound = std::move(*plan.mutable_bindings());
  plan.clear_bindings();
  std::map<std::string, uint32_t> numbers;
  for (int at = 0; at < plan.nodes_size(); ++at) {
    const NodeState& state = builder.used_state(builder.used_hosts()[static_cast<size_t>(at)]);
    const std::string cpus = ((state.granted - excluded) | state.reach).to_string();
    plan.mutable_nodes(at)->clear_default_binding();
    for (uint32_t& number : *plan.mutable_nodes(at)->mutable_bindings()) {
      v1::Binding binding = bound[static_cast<int>(number)];
      binding.set_cpus(cpus);
      binding.set_bound(false);
      binding.clear_threads();
      if (binding.mem_policy() != v1::MEMORY_POLICY_INTERLEAVE) {
        binding.clear_mems();
        binding.clear_mem_policy();
      }
      const auto [entry, fresh] =
          numbers.try_emplace(binding.SerializeAsString(), plan.bindings_size());
      if (fresh) *plan.add_bindings() = std::move(binding);
      number = entry->second;
    }
  }
}

// Rules::make() has already succeeded for the first program, so it cannot fail here.
std::string_view widest_thread_variable(const v1::JobSpec& spec) {
  return Rules::make(spec, 0, Fallback::kNone)->thread_request.variable;
}

v1::Plan finish(const v1::JobSpec& spec, const ClusterOffer& offer, const Attempt& made) {
  v1::Plan plan = made.builder.to_plan(offer.standalone && !spec.has_task());
  plan.set_slots(count_slots(spec, made.builder.selection()));
  describe_spares(spec, made.builder.selection(), plan);
  const bool asked = spec.placement().oversubscribe();
  if (made.fallback == Fallback::kOversubscribed && !asked) {
    const bool is_bound = std::ranges::any_of(plan.bindings(), &v1::Binding::bound);
    plan.add_notices(fmt::format("{} ranks are more than the {} here, so they {}",
                                 made.builder.size(), counted(plan.slots(), "slot"),
                                 is_bound ? "share CPUs" : "run unbound"));
  } else if (made.gave_way && !asked) {
    plan.add_notices(
        made.builder.size() == 1
            ? fmt::format("there are fewer cores than {}, so the rank runs unbound",
                          widest_thread_variable(spec))
            : fmt::format(
                  "there are too few cores to give each of {} ranks its own, so they run unbound",
                  made.builder.size()));
  }
  if (spec.placement().if_busy() == v1::IF_BUSY_SHARE) hold_nothing(plan);
  // An unbound standalone job holds no cores, unless it is a sweep's task: a sweep starts its next
  // task whenever cores are free.
  if (offer.standalone && !spec.has_task() &&
      std::ranges::none_of(plan.bindings(), &v1::Binding::bound)) {
    for (v1::NodePlan& node : *plan.mutable_nodes()) node.clear_held_cpus();
  }
  return plan;
}

// Unbinds a plan whose cores are held, and says `why`.
Result<> run_unbound(const v1::JobSpec& spec, const PlanBuilder& builder, const std::string& why,
                     v1::Plan& plan) {
  unbind(RANKD_TRY(CpuSet::parse(spec.placement().layout().excluded_cpus())), builder, plan);
  plan.clear_notices();
  describe_spares(spec, builder.selection(), plan);
  plan.add_notices(why + " (pass --if-busy wait to wait)");
  return {};
}

bool takes_gpu_seats(const v1::JobSpec& spec) {
  for (int app = 0; app < spec.apps_size(); ++app) {
    if (layout_of(spec, static_cast<size_t>(app)).ranks_per_gpu() != 0) return true;
  }
  return false;
}

// Plans a job that may run unbound on cores that are held, but that needs GPUs. Sharing
// a GPU's memory can crash both jobs, so this one still needs free GPUs or seats, and holds them.
// `collision` describes its first plan's.
Result<v1::Plan> plan_on_free_gpus(const v1::JobSpec& spec, ClusterOffer offer,
                                   const std::string& collision) {
  for (NodeOffer& node : offer.nodes) {
    for (Holding& holding : node.holdings) {
      if (!holding.is_exclusive) holding.cpus = {};
    }
  }
  const HostSelection hosts = RANKD_TRY(select_hosts(spec, &offer));
  const Attempt idle = RANKD_TRY(plan_idle(spec, hosts, offer));
  const Result<Attempt> around = attempt(spec, hosts, idle.fallback, &idle.builder);
  if (!around) return fail_as(ErrorKind::kBusy, "{}", collision);
  v1::Plan plan = finish(spec, offer, *around);
  for (v1::NodePlan& node : *plan.mutable_nodes()) {
    node.clear_held_cpus();
    node.clear_spare_cpus();
    node.set_crowded(true);
  }
  if (std::ranges::any_of(plan.bindings(), &v1::Binding::bound))
    RANKD_TRY(run_unbound(spec, around->builder, collision + "; it runs unbound", plan));
  return plan;
}

Result<v1::Plan> make_plan(const v1::JobSpec& spec, const ClusterOffer& offer);

// Plans a job that is willing to share cores, but whose first plan collides with exclusive
// holdings.
Result<v1::Plan> plan_round_exclusive(v1::JobSpec spec, ClusterOffer offer) {
  for (NodeOffer& node : offer.nodes)
    std::erase_if(node.holdings, [](const Holding& holding) { return !holding.is_exclusive; });
  spec.mutable_placement()->set_if_busy(v1::IF_BUSY_WAIT);
  v1::Plan plan = RANKD_TRY(make_plan(spec, offer));
  hold_nothing(plan);
  for (v1::NodePlan& node : *plan.mutable_nodes()) node.set_crowded(true);
  return plan;
}

Result<v1::Plan> make_plan(const v1::JobSpec& spec, const ClusterOffer& offer) {
  RANKD_TRY(check_request(spec));
  const HostSelection hosts = RANKD_TRY(select_hosts(spec, &offer));
  const Attempt idle = RANKD_TRY(plan_idle(spec, hosts, offer));
  const std::vector<Collision> collisions = find_collisions(idle.builder);
  if (collisions.empty()) return finish(spec, offer, idle);
  if (const Result<Attempt> around = attempt(spec, hosts, idle.fallback, &idle.builder))
    return finish(spec, offer, *around);

  const v1::IfBusy if_busy = spec.placement().if_busy();
  const bool runs_unbound =
      (offer.standalone || offer.is_parents) && if_busy == v1::IF_BUSY_DEFAULT;
  if (!runs_unbound && if_busy != v1::IF_BUSY_SHARE)
    return fail_as(ErrorKind::kBusy, "{}", describe(idle.builder, collisions));
  // The jobs inside one rank may share that rank's whole GPUs.
  if (runs_unbound && (offer.is_parents ? takes_gpu_seats(spec) : needs_gpus(spec)))
    return plan_on_free_gpus(spec, offer, describe(idle.builder, collisions));
  if (std::ranges::any_of(collisions, [](const Collision& collision) {
        return std::ranges::any_of(collision.holdings, &Holding::is_exclusive);
      })) {
    return plan_round_exclusive(spec, offer);
  }
  v1::Plan plan = finish(spec, offer, idle);
  hold_nothing(plan);
  std::vector<bool> is_shared(hosts.hosts.size());
  for (const Collision& collision : collisions) is_shared[collision.host] = true;
  for (int at = 0; at < plan.nodes_size(); ++at) {
    if (is_shared[idle.builder.used_hosts()[static_cast<size_t>(at)]])
      plan.mutable_nodes(at)->set_crowded(true);
  }
  if (runs_unbound &&
      (needs_gpus(spec) || std::ranges::any_of(plan.bindings(), &v1::Binding::bound))) {
    const std::string why = describe(idle.builder, collisions) + "; it runs unbound" +
                            (needs_gpus(spec) ? ", on shared GPUs" : "");
    RANKD_TRY(run_unbound(spec, idle.builder, why, plan));
  }
  return plan;
}

}  // namespace

Result<v1::Plan> plan_job(const v1::JobSpec& spec, const ClusterOffer& offer) {
  Result<v1::Plan> plan = make_plan(spec, offer);
  if (plan && needs_nics(spec)) choose_nics(spec, offer, *plan);
  // Messages cut long names short, perhaps in the middle of a character.
  if (!plan) plan.error().message = to_valid_utf8(plan.error().message);
  return plan;
}

std::vector<std::string> named_hosts(const v1::JobSpec& spec) {
  Result<HostSelection> hosts = select_hosts(spec, nullptr);
  std::vector<std::string> names;
  if (hosts) {
    for (const HostIndex host : hosts->usable) names.emplace_back(hosts->hosts[host].name);
    return names;
  }
  // The host lists disagree, or mention "localhost". Return the outermost list, and let plan_job()
  // sort that out.
  const v1::Placement& placement = spec.placement();
  v1::JobSpec outermost;
  v1::AppPlacement& app = *outermost.add_apps()->mutable_placement();
  const auto add = [&](const std::string& name) {
    if (!name.empty() && !name.starts_with('+')) app.add_hosts()->set_name(name);
  };
  for (const v1::HostGrant& grant : placement.grant()) add(grant.name());
  if (app.hosts().empty()) {
    for (const v1::Host& host : placement.hosts()) add(host.name());
  }
  if (app.hosts().empty()) {
    for (const v1::App& program : spec.apps()) {
      for (const v1::Host& host : program.placement().hosts()) add(host.name());
    }
  }
  hosts = select_hosts(outermost, nullptr);
  if (!hosts) return names;
  for (const HostIndex host : hosts->usable) names.emplace_back(hosts->hosts[host].name);
  return names;
}

std::string placement_key(const v1::JobSpec& spec) {
  v1::JobSpec key;
  const auto copy_variables = [](const auto& from, auto& to) {
    for (const std::string& entry : from) {
      if (affects_placement(entry)) to.Add(std::string(entry));
    }
  };
  *key.mutable_placement() = spec.placement();
  copy_variables(spec.environment(), *key.mutable_environment());
  if (spec.has_task()) key.mutable_task();
  key.mutable_restarts()->mutable_history()->set_previous_job(
      spec.restarts().history().previous_job());
  key.set_memory_limit_bytes(spec.memory_limit_bytes());
  key.set_environment_preset(spec.environment_preset());
  for (const v1::App& app : spec.apps()) {
    v1::App& kept = *key.add_apps();
    *kept.mutable_placement() = app.placement();
    copy_variables(app.environment(), *kept.mutable_environment());
  }
  return key.SerializeAsString();
}

bool needs_gpus(const v1::JobSpec& spec) {
  for (int app = 0; app < spec.apps_size(); ++app) {
    if (gpus_of_each_rank(layout_of(spec, static_cast<size_t>(app))) != 0) return true;
  }
  return std::ranges::any_of(spec.placement().ranks(),
                             [](const v1::RankPlace& place) { return !place.gpus().empty(); });
}

}  // namespace rankd
