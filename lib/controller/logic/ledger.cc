#include "lib/controller/logic/ledger.h"

#include "lib/model/job/claims.h"

namespace rankd {

ResourceTotals& ResourceTotals::operator+=(const ResourceTotals& more) {
  cores += more.cores;
  gpus += more.gpus;
  memory_bytes += more.memory_bytes;
  return *this;
}

ResourceTotals& ResourceTotals::operator-=(const ResourceTotals& less) {
  return *this += {-less.cores, -less.gpus, -less.memory_bytes};
}

const NodeHoldings& Ledger::on(const Node& node) const {
  static const NodeHoldings kNothing;
  const auto page = pages_.find(&node);
  return page == pages_.end() ? kNothing : page->second.holdings;
}

std::vector<JobId> Ledger::jobs_on(const Node& node) const {
  std::vector<JobId> jobs;
  for (const auto& [job, tenancy] : on(node).jobs) jobs.push_back(job);
  return jobs;
}

Result<> Ledger::hold(const wire::JobHeader& header, const v1::JobSpec& spec,
                      const v1::Plan& plan) {
  std::vector<Tenancy> tenancies;
  for (const v1::NodePlan& part : plan.nodes())
    tenancies.push_back(RANKD_TRY(Tenancy::of(header, spec, plan, part)));
  for (size_t index = 0; const v1::NodePlan& part : plan.nodes()) {
    pages_[&nodes_.at(part.host())].holdings.jobs[JobId(header.job())] =
        std::move(tenancies[index++]);
  }
  return {};
}

void Ledger::release(JobId job, const Node& node) {
  Page& page = pages_[&node];
  stop_counting(job, node, page);
  page.holdings.jobs.erase(job);
}

void Ledger::begin_holdover(const wire::JobHeader& header, const v1::Plan& plan, bool with_spares) {
  const JobId job(header.job());
  const auto keep = [&](const Node& node, Resources resources, GpuSeats seats = {}) {
    pages_[&node].holdings.holdovers[job] = {std::move(resources), header.uid(),
                                             header.allocation(), std::move(seats)};
    holdovers_[job].first = header.uid();
    holdovers_[job].second.push_back(node.name());
  };
  for (const v1::NodePlan& part : plan.nodes()) {
    // hold() has already read these lists.
    Resources held = read_held_resources(part).value_or(Resources());
    if (!held.empty()) keep(nodes_.at(part.host()), std::move(held), GpuSeats::of(part));
  }
  if (!with_spares || !holdovers_.contains(job)) return;
  for (const std::string& name : plan.spares()) {
    if (const Node* node = nodes_.find(name)) keep(*node, {node->cpus, node->gpus});
  }
}

bool Ledger::end_holdover(JobId job) {
  const auto entry = holdovers_.extract(job);
  if (!entry) return false;
  for (const std::string& name : entry.mapped().second) {
    if (const Node* node = nodes_.find(name)) pages_[node].holdings.holdovers.erase(job);
  }
  return true;
}

JobId Ledger::find_inheritance(const wire::JobHeader& header, const v1::JobSpec& spec) const {
  const auto found = holdovers_.find(JobId(spec.restarts().history().previous_job()));
  return found != holdovers_.end() && found->second.first == header.uid() ? found->first : JobId();
}

void Ledger::reserve(uint64_t allocation, const Node& node, Reservation reservation) {
  pages_[&node].holdings.allocations[allocation] = std::move(reservation);
}

void Ledger::unreserve(uint64_t allocation, const Node& node) {
  pages_[&node].holdings.allocations.erase(allocation);
}

void Ledger::set_foreign_claims(const Node& node, std::vector<Holding> claims) {
  pages_[&node].holdings.foreign_claims = std::move(claims);
}

void Ledger::set_leftovers(const Node& node, std::set<JobId> jobs) {
  pages_[&node].holdings.leftovers = std::move(jobs);
}

void Ledger::remove_leftover(const Node& node, JobId job) {
  pages_[&node].holdings.leftovers.erase(job);
}

void Ledger::count_for(const std::vector<LimitHolder>& holders, JobId job, const v1::Plan& plan) {
  // On a site without limits, a wide job is spared the walk over its nodes.
  if (holders.empty() && totals_.empty()) return;
  for (const v1::NodePlan& part : plan.nodes()) {
    const Node& node = nodes_.at(part.host());
    Page& page = pages_[&node];
    if (!page.holdings.jobs.contains(job)) continue;
    stop_counting(job, node, page);
    for (const LimitHolder holder : holders) {
      page.subtotals[holder].jobs.insert(job);
      recount(holder, node, page);
    }
  }
}

void Ledger::stop_counting(JobId job, const Node& node, Page& page) {
  for (auto& [holder, subtotal] : page.subtotals) {
    if (subtotal.jobs.erase(job) > 0) recount(holder, node, page);
  }
  std::erase_if(page.subtotals, [](const auto& entry) { return entry.second.jobs.empty(); });
}

// The stored subtotal is taken back as it was added, even if the node's hardware has changed since.
void Ledger::recount(LimitHolder holder, const Node& node, Page& page) {
  ResourceTotals& subtotal = page.subtotals.at(holder).totals;
  totals_[holder] -= subtotal;
  subtotal = sum(node, holder);
  totals_[holder] += subtotal;
}

// Adds up the holder's jobs on the node, and `extra`.
ResourceTotals Ledger::sum(const Node& node, std::optional<LimitHolder> holder,
                           const Tenancy* extra) const {
  Resources taken;
  MemoryUse memory(*node.topology);
  const auto add = [&](const Tenancy& tenancy) {
    taken.cpus |= tenancy.footprint().cpus;
    taken.gpus |= tenancy.footprint().gpus;
    memory.add(tenancy.uid, tenancy.memory);
  };
  if (const Subtotal* subtotal = find_subtotal(node, holder)) {
    const NodeHoldings& holdings = on(node);
    for (const JobId job : subtotal->jobs) add(holdings.jobs.at(job));
  }
  if (extra != nullptr) add(*extra);
  return {static_cast<int64_t>(node.topology->count_cores(taken.cpus)),
          static_cast<int64_t>(taken.gpus.size()), static_cast<int64_t>(memory.bytes())};
}

const Ledger::Subtotal* Ledger::find_subtotal(const Node& node,
                                              std::optional<LimitHolder> holder) const {
  const auto page = pages_.find(&node);
  if (!holder || page == pages_.end()) return nullptr;
  const auto found = page->second.subtotals.find(*holder);
  return found == page->second.subtotals.end() ? nullptr : &found->second;
}

ResourceTotals Ledger::totals_of(LimitHolder holder) const {
  const auto found = totals_.find(holder);
  return found == totals_.end() ? ResourceTotals() : found->second;
}

Result<ResourceTotals> Ledger::growth_by(const wire::JobHeader& header, const v1::JobSpec& spec,
                                         const v1::Plan& plan,
                                         std::optional<LimitHolder> holder) const {
  ResourceTotals growth;
  for (const v1::NodePlan& part : plan.nodes()) {
    const Node& node = nodes_.at(part.host());
    const Tenancy tenancy = RANKD_TRY(Tenancy::of(header, spec, plan, part));
    growth += sum(node, holder, &tenancy);
    if (const Subtotal* before = find_subtotal(node, holder)) growth -= before->totals;
  }
  return growth;
}

}  // namespace rankd
