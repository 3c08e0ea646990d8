#include "lib/controller/logic/node_holdings.h"

#include <algorithm>
#include <iterator>

namespace rankd {
namespace {

std::string job_holder(JobId job) { return fmt::format("job {}", job.value); }
std::string holdover_holder(JobId job) { return "the reserve of " + job_holder(job); }
std::string allocation_holder(uint64_t id) { return fmt::format("allocation {}", id); }

v1::Holding& add_holding(v1::Node& node, std::string holder, const Resources& held) {
  v1::Holding& holding = *node.add_holdings();
  holding.set_holder(std::move(holder));
  holding.set_cpus(held.cpus.to_string());
  holding.set_gpus(held.gpus.to_string());
  return holding;
}

// The jobs around a job with this parent, as far as they share GPUs.
std::set<JobId> sharers_around(const NodeHoldings& holdings, JobId parent) {
  std::set<JobId> sharers;
  for (auto outer = holdings.jobs.find(parent); outer != holdings.jobs.end();
       outer = holdings.jobs.find(outer->second.parent)) {
    if (outer->second.gpu_seats != GpuSeats()) sharers.insert(outer->first);
  }
  return sharers;
}

// Jobs inside a rank that shares a GPU use that rank's seat. They compete for the GPU with each
// other, and with no job outside. Returns the tenancy's GPUs that count against the applicant.
GpuSet contested_gpus(const NodeHoldings& holdings, const Tenancy& tenancy,
                      const Applicant& applicant) {
  GpuSet gpus = tenancy.held.gpus;
  if (gpus.empty() || tenancy.parent == applicant.parent) return gpus;
  std::vector<JobId> between;
  std::ranges::set_symmetric_difference(sharers_around(holdings, tenancy.parent),
                                        sharers_around(holdings, applicant.parent),
                                        std::back_inserter(between));
  for (const JobId job : between) gpus -= cards_of(holdings.jobs.at(job).gpu_seats.units());
  return gpus;
}

}  // namespace

uint64_t reserved_memory_bytes(const Node& node, const Reservation& reservation) {
  if (reservation.memory_bytes != 0) return reservation.memory_bytes;
  return node.memory_for_cores(node.topology->count_cores(reservation.cpus));
}

// The jobs of a released allocation count as outside any allocation until they have ended.
MemoryUse memory_of_jobs(const Node& node, const NodeHoldings& holdings, uint64_t allocation) {
  MemoryUse use(*node.topology);
  for (const auto& [id, job] : holdings.jobs) {
    if ((holdings.allocations.contains(job.allocation) ? job.allocation : 0) == allocation)
      use.add(job.uid, job.memory);
  }
  return use;
}

uint64_t held_memory_bytes(const Node& node, const NodeHoldings& holdings) {
  uint64_t bytes = memory_of_jobs(node, holdings, 0).bytes();
  for (const auto& [id, reservation] : holdings.allocations)
    bytes += reserved_memory_bytes(node, reservation);
  return bytes;
}

NodeOffer make_offer(const Node& node, const NodeHoldings& holdings, const Applicant& applicant) {
  const std::set<JobId>& skipped_jobs = applicant.enclosing_jobs;
  NodeOffer offer{
      .name = node.name(), .topology = node.topology, .cpus = node.cpus, .gpus = node.gpus};
  if (const auto& description = node.stored.description(); description.has_gpu_grant()) {
    offer.gpu_variables = gpu_variables_of(description);
  }
  // The node's link outlives its certificate, but no other node could connect to the node.
  if (const int64_t expiry_ns = node.certificate_expiry_ns();
      expiry_ns != 0 && expiry_ns <= node.last_heard_ns) {
    offer.unavailable = "out of service, because its certificate has expired";
  } else if (node.state == v1::NODE_STATE_DOWN) {
    offer.unavailable = "down";
  } else if (node.stored.drained() && std::ranges::none_of(skipped_jobs, [&](JobId job) {
               return holdings.jobs.contains(job);
             })) {
    offer.unavailable = "drained";
  }
  const auto add = [&](std::string holder, const CpuSet& cpus, const GpuSet& gpus) {
    offer.holdings.push_back({std::move(holder), cpus, gpus, applicant.uid.has_value()});
  };
  // The next three conditions end by themselves, so a job waits for them as for another job.
  if (node.state == v1::NODE_STATE_SILENT)
    add("a daemon that is out of contact", node.cpus, node.gpus);
  if (node.checking) add("a health check", node.cpus, node.gpus);
  for (const JobId job : holdings.leftovers)
    add("what is left of " + job_holder(job), node.cpus, node.gpus);
  for (const auto& [job, tenancy] : holdings.jobs) {
    if (skipped_jobs.contains(job)) continue;
    if (applicant.uid && *applicant.uid != tenancy.uid) {
      const Resources used = tenancy.used();
      if (!used.empty()) add(job_holder(job), used.cpus, used.gpus);
    } else if (!tenancy.held.empty()) {
      const GpuSet gpus = contested_gpus(holdings, tenancy, applicant);
      offer.holdings.push_back({.holder = job_holder(job),
                                .cpus = tenancy.held.cpus,
                                .gpus = gpus,
                                .gpu_seats = tenancy.gpu_seats.on(gpus)});
    }
  }
  for (const auto& [job, kept] : holdings.holdovers) {
    if (holdings.jobs.contains(job) || skipped_jobs.contains(job) ||
        job == applicant.previous_attempt || kept.allocation != applicant.allocation)
      continue;
    const bool is_others = applicant.uid && *applicant.uid != kept.uid;
    offer.holdings.push_back({holdover_holder(job), kept.cpus, kept.gpus, is_others,
                              is_others ? GpuSeats() : kept.gpu_seats});
  }
  for (const auto& [id, held] : holdings.allocations) {
    if (id != applicant.allocation) add(allocation_holder(id), held.cpus, held.gpus);
  }
  for (const Holding& claim : holdings.foreign_claims) add(claim.holder, claim.cpus, claim.gpus);
  return offer;
}

v1::Node describe_node(const Node& node, const NodeHoldings& holdings) {
  v1::Node message;
  message.set_name(node.name());
  message.set_state(node.state);
  message.set_drained(node.stored.drained());
  message.set_drain_reason(node.stored.drain_reason());
  message.set_cpus(node.cpus.to_string());
  message.set_cores(node.topology->count_cores(node.cpus));
  message.set_gpus(node.gpus.to_string());
  message.set_certificate_expiry_ns(node.certificate_expiry_ns());
  message.set_version(node.stored.description().version());
  message.set_memory_bytes(node.memory_bytes());
  message.set_held_memory_bytes(held_memory_bytes(node, holdings));
  *message.mutable_unenforced() = node.stored.description().unenforced();
  message.set_checking(node.checking);
  MemoryUse memory(*node.topology);
  for (const auto& [job, tenancy] : holdings.jobs) {
    if (tenancy.used().empty()) continue;
    v1::Holding& holding =
        add_holding(message, job_holder(job), tenancy.held.empty() ? tenancy.used() : tenancy.held);
    holding.set_job(job.value);
    holding.set_shared(tenancy.held.empty());
    holding.set_memory_bytes(memory.add(tenancy.uid, tenancy.memory));
  }
  for (const auto& [job, kept] : holdings.holdovers) {
    if (!holdings.jobs.contains(job))
      add_holding(message, holdover_holder(job), kept).set_job(job.value);
  }
  for (const auto& [id, held] : holdings.allocations) {
    v1::Holding& holding = add_holding(message, allocation_holder(id), held);
    holding.set_allocation(id);
    holding.set_memory_bytes(reserved_memory_bytes(node, held));
  }
  for (const Holding& claim : holdings.foreign_claims)
    add_holding(message, claim.holder, {claim.cpus, claim.gpus});
  return message;
}

}  // namespace rankd
