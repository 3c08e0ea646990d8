#include "lib/controller/logic/administration.h"

#include <map>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/controller/logic/audit.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// The first host on which the job runs on something that its allocation is about to lose. The
// memory that remains goes to the jobs in the order of the calls, and `memory` has what earlier
// jobs use.
std::optional<std::string> find_loss(const Job& job, const Allocations::Reservations& kept,
                                     NodeTable& nodes, const Ledger& ledger,
                                     std::map<const Node*, MemoryUse>& memory) {
  for (const v1::NodePlan& node_plan : job.record.plan().nodes()) {
    const Node& node = nodes.at(node_plan.host());
    const NodeHoldings& holdings = ledger.on(node);
    const auto before = holdings.allocations.find(job.header.allocation());
    if (!holdings.jobs.contains(job.id()) || before == holdings.allocations.end()) continue;
    const auto after = kept.find(node_plan.host());
    const Tenancy& tenancy = holdings.jobs.at(job.id());
    Resources lost = tenancy.used();
    lost.cpus &= before->second.cpus;
    if (after != kept.end()) {
      lost.cpus -= after->second.cpus;
      lost.gpus -= after->second.gpus;
    }
    if (!lost.empty()) return node_plan.host();
    if (after == kept.end() ||
        reserved_memory_bytes(node, after->second) >= reserved_memory_bytes(node, before->second))
      continue;
    MemoryUse& use = memory.try_emplace(&node, *node.topology).first->second;
    use.add(tenancy.uid, tenancy.memory);
    if (use.bytes() > reserved_memory_bytes(node, after->second)) return node_plan.host();
  }
  return std::nullopt;
}

}  // namespace

// Gives each node once, however often the list names it.
Result<std::vector<Node*>> Administration::find_nodes(const std::string& hosts) {
  std::vector<Node*> nodes;
  std::set<const Node*> seen;
  for (const std::string& name : RANKD_TRY(expand_host_list(hosts))) {
    Node* node = nodes_.find(name);
    if (node == nullptr) return fail_as(ErrorKind::kNotFound, "the cluster has no node {}", name);
    if (seen.insert(node).second) nodes.push_back(node);
  }
  return nodes;
}

Result<> Administration::drain(const Caller& caller, const v1::DrainNodesRequest& request) {
  for (Node* node : RANKD_TRY(find_nodes(request.hosts()))) {
    node->stored.set_drained(!request.resume());
    node->stored.set_drain_reason(request.resume() ? "" : request.reason());
    actions_.changes.nodes.push_back(node->stored);
  }
  const bool has_reason = !request.resume() && !request.reason().empty();
  actions_.log.push_back(
      fmt::format("{} {} {}{}", name_caller(caller), request.resume() ? "resumed" : "drained",
                  for_log(request.hosts()), has_reason ? ": " + for_log(request.reason()) : ""));
  queue_.retry();
  return {};
}

void Administration::drain_for_fault(Node& node, const std::string& fault) {
  if (!node.stored.drained()) {
    node.stored.set_drained(true);
    node.stored.set_drain_reason(to_valid_utf8(for_log(fault)));
    actions_.changes.nodes.push_back(node.stored);
    actions_.log.push_back(fmt::format("{} drained itself: {}", node.name(), for_log(fault)));
    queue_.retry_soon();
  }
  actions_.send(*node.link).set_fault_stored(fault);
}

Result<> Administration::forget(const Caller& caller, const v1::ForgetNodesRequest& request) {
  const std::vector<Node*> nodes = RANKD_TRY(find_nodes(request.hosts()));
  // A job in memory looks its nodes up by name, also those on which it is done.
  std::map<std::string_view, JobId> users;
  for (const auto& [id, job] : jobs_.all()) {
    users.emplace(job.header.origin(), id);
    for (const v1::NodePlan& node_plan : job.record.plan().nodes())
      users.emplace(node_plan.host(), id);
  }
  for (const Node* node : nodes) {
    if (node->link) {
      return fail_as(ErrorKind::kConflict, "{} is up; stop its rankd first", node->name());
    }
    const NodeHoldings& holdings = ledger_.on(*node);
    if (!holdings.allocations.empty()) {
      return fail_as(ErrorKind::kConflict, "{} is in allocation {}; release that first",
                     node->name(), holdings.allocations.begin()->first);
    }
    // A job that is claiming its cores has no plan on record yet.
    if (!holdings.jobs.empty()) users.emplace(node->name(), holdings.jobs.begin()->first);
    if (const auto user = users.find(node->name()); user != users.end()) {
      return fail_as(ErrorKind::kConflict, "job {} still involves {}; wait for it, or cancel it",
                     user->second.value, node->name());
    }
  }
  for (const Node* node : nodes) {
    const std::string name = node->name();
    actions_.changes.forget_node(name);
    actions_.log.push_back(name + " is forgotten, at the request of " + name_caller(caller));
    ledger_.forget(*node);
    nodes_.forget(name);
  }
  queue_.retry();
  return {};
}

Result<uint64_t> Administration::allocate(const Caller& caller,
                                          const v1::CreateAllocationRequest& request) {
  const std::string& key = request.idempotency_key();
  if (const auto known = RANKD_TRY(history_.find_allocation_key(key))) return *known;
  const uint64_t id = RANKD_TRY(allocations_.create(request.allocation(), caller.user, key));
  actions_.log.push_back(fmt::format("{} made allocation {} for {}: {}", name_caller(caller), id,
                                     caller.user.name(), describe_hosts(**allocations_.find(id))));
  return id;
}

Result<> Administration::resize(const Caller& caller, const v1::ResizeAllocationRequest& request) {
  const uint64_t id = request.allocation();
  const v1::Allocation& allocation = *RANKD_TRY(allocations_.find(id));
  std::set<JobId> own_jobs;
  for (const v1::Allocation::Host& host : allocation.hosts()) {
    for (const auto& [job, tenancy] : ledger_.on(nodes_.at(host.name())).jobs) {
      if (tenancy.allocation == id) own_jobs.insert(job);
    }
  }
  Allocations::Hosts hosts = request.hosts();
  Allocations::Reservations reservations = RANKD_TRY(allocations_.check(id, hosts, own_jobs));
  std::vector<JobId> evicted;
  std::map<const Node*, MemoryUse> memory;
  for (const JobId job : own_jobs) {
    const std::optional<std::string> host =
        find_loss(*jobs_.find(job), reservations, nodes_, ledger_, memory);
    if (host && !request.cancel_jobs()) {
      return fail_as(ErrorKind::kConflict, "job {} runs on the part of {} that would be given up",
                     job.value, *host);
    }
    if (host) evicted.push_back(job);
  }
  allocations_.resize(id, std::move(hosts), std::move(reservations));
  actions_.log.push_back(fmt::format("{} resized allocation {}: {}", name_caller(caller), id,
                                     describe_hosts(allocation)));
  for (const JobId job : evicted) {
    jobs_.stop(*jobs_.find(job), {.reason = v1::STOP_REASON_CANCELLED,
                                  .message = fmt::format("allocation {} was shrunk", id)});
  }
  queue_.reconsider(id);
  return {};
}

Result<> Administration::release(const Caller& caller, uint64_t allocation) {
  if (allocations_.find(allocation))
    actions_.log.push_back(
        fmt::format("{} released allocation {}", name_caller(caller), allocation));
  return end_allocation(allocation, fmt::format("allocation {} was released", allocation));
}

void Administration::end_lease(uint64_t allocation) {
  const std::string why = fmt::format("the lease of allocation {} ran out", allocation);
  actions_.log.push_back(why);
  std::ignore = end_allocation(allocation, why);
}

Result<> Administration::end_allocation(uint64_t allocation, const std::string& why) {
  RANKD_TRY(allocations_.release(allocation));
  for (auto& [id, job] : jobs_.all()) {
    if (job.header.allocation() != allocation) continue;
    jobs_.stop(job, {.reason = v1::STOP_REASON_CANCELLED, .message = why});
  }
  queue_.retry();
  return {};
}

void Administration::restore_revoked(const std::vector<std::string>& certificates) {
  revoked_.mutable_certificates()->Add(certificates.begin(), certificates.end());
}

void Administration::revoke(const Caller& caller, const std::vector<std::string>& certificates) {
  std::set<std::string> known(revoked_.certificates().begin(), revoked_.certificates().end());
  wire::Revocations added;
  for (const std::string& certificate : certificates) {
    if (!known.insert(certificate).second) continue;
    added.add_certificates(certificate);
    actions_.changes.revoked_certificates.push_back(certificate);
  }
  if (added.certificates().empty()) return;
  revoked_.MergeFrom(added);
  actions_.log.push_back(fmt::format("{} revoked {}", name_caller(caller),
                                     counted(added.certificates_size(), "certificate")));
  for (const auto& [name, node] : nodes_.all()) {
    if (node.link) *actions_.send(*node.link).mutable_revocations() = added;
  }
}

}  // namespace rankd
