#include "lib/controller/logic/node_table.h"

#include <algorithm>
#include <cstring>

#include "lib/base/sets/host_name.h"
#include "lib/model/placement/gpu_choice.h"

namespace rankd {
namespace {

std::vector<std::string> gpu_variables_of(const wire::NodeDescription& description) {
  const auto& variables = description.gpu_grant().variables();
  return {variables.begin(), variables.end()};
}

std::string job_holder(JobId job) { return fmt::format("job {}", job.value); }
std::string allocation_holder(uint64_t id) { return fmt::format("allocation {}", id); }

v1::Holding& add_holding(v1::Node& node, std::string holder, const Resources& held) {
  v1::Holding& holding = *node.add_holdings();
  holding.set_holder(std::move(holder));
  holding.set_cpus(held.cpus.to_string());
  holding.set_gpus(held.gpus.to_string());
  return holding;
}

}  // namespace

uint64_t Node::memory_for_cores(size_t cores) const {
  const uint64_t each = stored.description().memory_per_core_bytes();
  return cores == 0 ? 0 : std::min(each, memory_bytes() / cores) * cores;
}

uint64_t Node::memory_of(const Reservation& reservation) const {
  if (reservation.memory_bytes != 0) return reservation.memory_bytes;
  return memory_for_cores(topology->count_cores(reservation.cpus));
}

// The jobs of an allocation that has been released count by themselves until they have ended.
MemoryUse Node::memory_of_jobs(uint64_t allocation) const {
  MemoryUse use(*topology);
  for (const auto& [id, job] : jobs) {
    if ((allocations.contains(job.allocation) ? job.allocation : 0) == allocation)
      use.add(job.uid, job.memory);
  }
  return use;
}

uint64_t Node::held_memory_bytes() const {
  uint64_t bytes = memory_of_jobs(0).bytes();
  for (const auto& [id, reservation] : allocations) bytes += memory_of(reservation);
  return bytes;
}

bool NaturalOrder::operator()(const std::string& left, const std::string& right) const {
  return strverscmp(left.c_str(), right.c_str()) < 0;
}

Result<Node*> NodeTable::describe(const wire::NodeDescription& description,
                                  std::shared_ptr<const Topology> topology) {
  if (!is_node_name(description.name())) {
    return fail("\"{}\" is not a host name", description.name());
  }
  if (!topology) {
    if (topologies_.size() > 2 * nodes_.size()) {
      std::erase_if(topologies_, [](const auto& entry) { return entry.second.expired(); });
    }
    std::weak_ptr<const Topology>& known = topologies_[description.topology()];
    topology = known.lock();
    if (!topology) known = topology = RANKD_TRY(Topology::from_xml(description.topology()));
  }
  const CpuSet cpus = RANKD_TRY(CpuSet::parse(description.cpus()));
  const GpuSet gpus = RANKD_TRY(GpuSet::parse(description.gpus()));

  // Sums of these over a whole cluster must not overflow.
  constexpr uint64_t kMostMemory = uint64_t{1} << 56;
  if (std::max(description.memory_bytes(), description.memory_per_core_bytes()) > kMostMemory)
    return fail("{} says that it has more memory than a node can", description.name());

  Node& node = nodes_[description.name()];
  *node.stored.mutable_description() = description;
  // 10,000 copies would be most of the controller's memory.
  std::string().swap(*node.stored.mutable_description()->mutable_topology());
  node.cpus = cpus & topology->cpus();
  node.gpus = gpus & topology->gpus();
  if (description.has_gpu_grant()) {
    // A grant that cannot be read is an error only for a job that asks for GPUs.
    const auto granted = VisibleGpus::find(*topology, {gpu_variables_of(description)}, {});
    if (granted) node.gpus &= cards_of(granted->units());
  }
  node.topology = std::move(topology);
  return &node;
}

bool NodeTable::has(wire::NodeDescription description) {
  const Node* node = find(description.name());
  const auto known = topologies_.find(description.topology());
  if (node == nullptr || known == topologies_.end()) return false;
  description.clear_topology();
  return known->second.lock() == node->topology &&
         description.SerializeAsString() == node->stored.description().SerializeAsString();
}

Node* NodeTable::find(const std::string& name) {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

Result<> NodeTable::hold(const wire::JobHeader& header, const v1::JobSpec& spec,
                         const v1::Plan& plan) {
  std::vector<Tenancy> tenancies;
  for (const v1::NodePlan& share : plan.nodes())
    tenancies.push_back(RANKD_TRY(Tenancy::of(header, spec, plan, share)));
  for (size_t index = 0; const v1::NodePlan& share : plan.nodes())
    at(share.host()).jobs[JobId(header.job())] = std::move(tenancies[index++]);
  return {};
}

NodeOffer NodeTable::offer(const Node& node, const Applicant& applicant) {
  const std::set<JobId>& skipped_jobs = applicant.enclosing_jobs;
  NodeOffer offer{
      .name = node.name(), .topology = node.topology, .cpus = node.cpus, .gpus = node.gpus};
  if (const auto& description = node.stored.description(); description.has_gpu_grant()) {
    offer.gpu_variables = gpu_variables_of(description);
  }
  // Its link outlives its certificate, but no other node could connect to it.
  if (const int64_t expiry_ns = node.certificate_expiry_ns();
      expiry_ns != 0 && expiry_ns <= node.last_heard_ns) {
    offer.unavailable = "out of service, because its certificate has expired";
  } else if (node.state == v1::NODE_STATE_DOWN) {
    offer.unavailable = "down";
  } else if (node.stored.drained() && std::ranges::none_of(skipped_jobs, [&](JobId job) {
               return node.jobs.contains(job);
             })) {
    offer.unavailable = "drained";
  }
  const auto add = [&](std::string holder, const CpuSet& cpus, const GpuSet& gpus) {
    offer.holdings.push_back({std::move(holder), cpus, gpus, applicant.uid.has_value()});
  };
  // These three pass by themselves, so a job waits for them as it would for another job.
  if (node.state == v1::NODE_STATE_SILENT)
    add("a daemon that is out of contact", node.cpus, node.gpus);
  if (node.checking) add("a health check", node.cpus, node.gpus);
  for (const JobId job : node.leftovers)
    add("what is left of " + job_holder(job), node.cpus, node.gpus);
  for (const auto& [job, held] : node.jobs) {
    if (skipped_jobs.contains(job)) continue;
    if (applicant.uid && *applicant.uid != held.uid) {
      const Resources used = held.used();
      if (!used.empty()) add(job_holder(job), used.cpus, used.gpus);
    } else if (!held.empty()) {
      offer.holdings.push_back({job_holder(job), held.cpus, held.gpus});
    }
  }
  for (const auto& [id, held] : node.allocations) {
    if (id != applicant.allocation) add(allocation_holder(id), held.cpus, held.gpus);
  }
  for (const Holding& claim : node.foreign_claims) add(claim.holder, claim.cpus, claim.gpus);
  return offer;
}

v1::Node NodeTable::to_message(const Node& node) {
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
  message.set_held_memory_bytes(node.held_memory_bytes());
  *message.mutable_unenforced() = node.stored.description().unenforced();
  message.set_checking(node.checking);
  MemoryUse memory(*node.topology);
  for (const auto& [job, held] : node.jobs) {
    if (held.used().empty()) continue;
    v1::Holding& holding =
        add_holding(message, job_holder(job), held.empty() ? held.shared : Resources(held));
    holding.set_job(job.value);
    holding.set_shared(held.empty());
    holding.set_memory_bytes(memory.add(held.uid, held.memory));
  }
  for (const auto& [id, held] : node.allocations) {
    v1::Holding& holding = add_holding(message, allocation_holder(id), held);
    holding.set_allocation(id);
    holding.set_memory_bytes(node.memory_of(held));
  }
  for (const Holding& claim : node.foreign_claims)
    add_holding(message, claim.holder, {claim.cpus, claim.gpus});
  return message;
}

}  // namespace rankd
