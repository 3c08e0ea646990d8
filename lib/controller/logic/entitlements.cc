#include "lib/controller/logic/entitlements.h"

#include <algorithm>
#include <set>

#include "lib/base/sets/host_list.h"
#include "lib/controller/logic/nesting.h"
#include "lib/model/job/layout.h"
#include "lib/model/placement/gpu_visibility.h"
#include "lib/report/usage_text.h"

namespace rankd {

Entitlements::Entitlements(NodeTable& nodes, const Ledger& ledger, JobTable& jobs,
                           const wire::JobHeader& header, const v1::JobSpec& spec)
    : nodes_(nodes),
      ledger_(ledger),
      header_(header),
      spec_(spec),
      parent_(jobs.find(JobId(header.parent()))) {
  if (parent_ == nullptr) return;
  for (const v1::NodePlan& node_plan : parent_->record.plan().nodes())
    parents_parts_[node_plan.host()] = &node_plan;
}

const v1::NodePlan* Entitlements::parents_part(std::string_view host) const {
  const auto found = parents_parts_.find(host);
  return found == parents_parts_.end() ? nullptr : found->second;
}

const Reservation* Entitlements::reservation(const Node& node) const {
  const auto& reservations = ledger_.on(node).allocations;
  const auto found = reservations.find(header_.allocation());
  return found == reservations.end() ? nullptr : &found->second;
}

// Where cores bring no memory with them, an allocation that names none has the whole node's.
uint64_t Entitlements::capacity(const Node& node) const {
  const uint64_t reserved =
      reservation(node) != nullptr ? reserved_memory_bytes(node, *reservation(node)) : 0;
  return reserved != 0 ? reserved : node.memory_bytes();
}

uint64_t Entitlements::free_memory(const Node& node) const {
  const uint64_t held = reservation(node) != nullptr
                            ? memory_of_jobs(node, ledger_.on(node), header_.allocation()).bytes()
                            : held_memory_bytes(node, ledger_.on(node));
  return capacity(node) - std::min(capacity(node), held);
}

uint64_t Entitlements::default_memory(const Node& node, size_t cores) const {
  const Reservation* reserved = reservation(node);
  if (reserved == nullptr) return node.memory_for_cores(cores);
  const size_t all = std::max<size_t>(node.topology->count_cores(reserved->cpus), 1);
  return reserved_memory_bytes(node, *reserved) / all * cores;
}

Result<> Entitlements::rule_out_nodes(ClusterOffer& offer) const {
  if (!header_.allowed_hosts().empty()) {
    const std::vector<std::string> names = RANKD_TRY(expand_host_list(header_.allowed_hosts()));
    const std::set<std::string_view> allowed(names.begin(), names.end());
    for (NodeOffer& node : offer.nodes) {
      if (allowed.contains(node.name)) continue;
      node.unavailable =
          fmt::format("not a host of your jobs on the compute node {}; submit from a login node",
                      header_.origin());
    }
  }
  const uint64_t asked = spec_.memory_limit_bytes();
  if (asked == 0) return {};
  uint64_t largest = 0;
  bool any_fits = false;
  for (NodeOffer& offered : offer.nodes) {
    const Node& node = nodes_.at(offered.name);
    const v1::NodePlan* outer = parents_part(offered.name);
    const bool is_inside =
        runs_within_parent(header_, spec_) && outer != nullptr && outer->memory_bytes() != 0;
    const uint64_t most = is_inside ? outer->memory_bytes() : capacity(node);
    if (node.memory_bytes() == 0 || asked <= most) {
      any_fits |= !offered.cpus.empty();
      continue;
    }
    largest = std::max(largest, most);
    offered.unavailable = fmt::format("too small for a memory limit of {}, with {}",
                                      name_bytes(asked), name_bytes(most));
  }
  if (any_fits || largest == 0) return {};
  return fail("the job asks for {} of memory on each node, and none has more than {} for it",
              name_bytes(asked), name_bytes(largest));
}

void Entitlements::add_memory(const Node& node, const CpuSet& cpus, v1::NodePlan& node_plan) const {
  const size_t cores = std::max<size_t>(node.topology->count_cores(cpus), 1);
  const uint64_t asked = spec_.memory_limit_bytes();
  v1::MemoryCharge& charge = *node_plan.mutable_memory_charge();
  // On its parent's cores a job has its parent's memory, which is counted already.
  if (const v1::NodePlan* outer = parents_part(node_plan.host());
      outer != nullptr && outer->has_memory_charge() && asked <= outer->memory_bytes()) {
    if (const MemoryCharge theirs = MemoryCharge::of(parent_->id(), *outer);
        theirs.cpus.intersects(cpus)) {
      charge = outer->memory_charge();
      charge.set_pool_job(theirs.pool.value);
      charge.set_cpus(cpus.to_string());
      node_plan.set_memory_bytes(
          asked != 0 ? asked : std::max(outer->memory_bytes(), theirs.bytes_per_core * cores));
      return;
    }
  }
  node_plan.set_memory_bytes(asked != 0 ? asked : default_memory(node, cores));
  charge.set_is_own_pool(asked != 0);
  charge.set_bytes_per_core(node_plan.memory_bytes() / cores);
  charge.set_cpus(cpus.to_string());
}

void Entitlements::add_to(v1::Plan& plan) const {
  for (v1::NodePlan& node_plan : *plan.mutable_nodes()) {
    const Node& node = nodes_.at(node_plan.host());
    const Resources taken = footprint_of(plan, node_plan);
    if (node.memory_bytes() != 0) add_memory(node, taken.cpus, node_plan);

    // A job that asks for no GPU sees those of its parent, or else those of its allocation.
    GpuSet visible = taken.gpus;
    if (const v1::NodePlan* outer = parents_part(node_plan.host());
        visible.empty() && outer != nullptr &&
        (header_.has_spawner() || runs_within_parent(header_, spec_))) {
      visible = visible_gpus_of(parent_->record.plan(), *outer);
      // The parent may be done on this node, and its GPUs another's.
      GpuSet kept;
      for (const auto& [id, job] : ledger_.on(node).jobs) {
        if (job.uid == header_.uid()) kept |= job.used().gpus;
      }
      visible &= kept;
    } else if (visible.empty() && !needs_gpus(spec_) && reservation(node) != nullptr) {
      visible = reservation(node)->gpus;
    }
    node_plan.set_visible_gpus(visible.to_string());
  }
}

Result<> Entitlements::check_memory(const v1::Plan& plan) const {
  for (const v1::NodePlan& node_plan : plan.nodes()) {
    if (!node_plan.has_memory_charge()) continue;
    const Node& node = nodes_.at(node_plan.host());
    MemoryUse use = memory_of_jobs(node, ledger_.on(node),
                                   reservation(node) != nullptr ? header_.allocation() : 0);
    const uint64_t needed = use.add(header_.uid(), memory_charge_of(header_, node_plan));
    if (const uint64_t free = free_memory(node); needed > free) {
      return fail_as(ErrorKind::kBusy, "the job needs {} of memory on {}, where {} is free",
                     name_bytes(needed), node_plan.host(), name_bytes(free));
    }
  }
  return {};
}

void Entitlements::hold_cores_without_memory(ClusterOffer& offer) const {
  const uint64_t asked = spec_.memory_limit_bytes();
  for (NodeOffer& offered : offer.nodes) {
    const Node& node = nodes_.at(offered.name);
    const uint64_t each = default_memory(node, 1);
    if (node.memory_bytes() == 0 || (asked == 0 && each == 0)) continue;
    const uint64_t free = free_memory(node);
    CpuSet lacking = offered.cpus;
    if (asked == 0) {
      for (const Holding& holding : offered.holdings) lacking -= holding.cpus;
      uint64_t affordable = free / each;
      for (const CpuSet& core : node.topology->objects(Topology::Level::kCore)) {
        if (affordable == 0 || !core.intersects(lacking)) continue;
        lacking -= core;
        --affordable;
      }
    } else if (asked <= free) {
      continue;
    }
    if (!lacking.empty())
      offered.holdings.push_back(
          {.holder = "a lack of memory", .cpus = lacking, .is_exclusive = true});
  }
}

GpuSet visible_gpus_of(const v1::Plan& plan, const v1::NodePlan& node_plan) {
  if (!node_plan.has_visible_gpus()) return footprint_of(plan, node_plan).gpus;
  return GpuSet::parse(node_plan.visible_gpus()).value_or(GpuSet());
}

std::optional<v1::JobSpec> with_host_gpu_numbers(const Node* node, const Ledger& ledger,
                                                 JobId parent, const v1::JobSpec& spec) {
  if (node == nullptr || !ledger.on(*node).jobs.contains(parent)) return std::nullopt;
  const Tenancy& outer = ledger.on(*node).jobs.at(parent);
  // Only a job that has a charge was confined, and only hiding GPUs changes their numbers.
  if (outer.memory.cpus.empty() ||
      std::ranges::count(node->stored.description().unenforced(), "gpus") > 0) {
    return std::nullopt;
  }
  Environment inherited;
  inherited.put_all(spec.environment());
  std::string list = with_host_numbers(*node->topology, outer.used().gpus, inherited);
  if (list.empty()) return std::nullopt;
  v1::JobSpec renumbered = spec;
  renumbered.add_environment(std::move(list));
  return renumbered;
}

}  // namespace rankd
