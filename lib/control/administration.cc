#include "lib/control/administration.h"

#include <map>
#include <set>

#include "lib/sets/host_list.h"

namespace rankd {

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

Result<> Administration::drain(const v1::DrainNodesRequest& request) {
  for (Node* node : RANKD_TRY(find_nodes(request.hosts()))) {
    node->stored.set_drained(!request.resume());
    node->stored.set_drain_reason(request.resume() ? "" : request.reason());
    actions_.changes.nodes.push_back(node->stored);
  }
  queue_.retry();
  return {};
}

Result<> Administration::forget(const v1::ForgetNodesRequest& request) {
  const std::vector<Node*> nodes = RANKD_TRY(find_nodes(request.hosts()));
  // A job in memory looks its nodes up by name, also those on which it is done.
  std::map<std::string_view, JobId> users;
  for (const auto& [id, job] : jobs_.all()) {
    users.emplace(job.header.origin(), id);
    for (const v1::NodePlan& share : job.record.plan().nodes()) users.emplace(share.host(), id);
  }
  for (const Node* node : nodes) {
    if (node->link) {
      return fail_as(ErrorKind::kConflict, "{} is up; stop its rankd first", node->name());
    }
    if (!node->allocations.empty()) {
      return fail_as(ErrorKind::kConflict, "{} is in allocation {}; release that first",
                     node->name(), node->allocations.begin()->first);
    }
    // A job that is claiming its cores has no plan on record yet.
    if (!node->jobs.empty()) users.emplace(node->name(), node->jobs.begin()->first);
    if (const auto user = users.find(node->name()); user != users.end()) {
      return fail_as(ErrorKind::kConflict, "job {} still involves {}; wait for it, or cancel it",
                     user->second.value, node->name());
    }
  }
  for (const Node* node : nodes) {
    const std::string name = node->name();
    actions_.changes.forget_node(name);
    actions_.log.push_back(name + " is forgotten");
    nodes_.forget(name);
  }
  queue_.retry();
  return {};
}

Result<uint64_t> Administration::allocate(uint32_t uid,
                                          const v1::CreateAllocationRequest& request) {
  const std::string& key = request.idempotency_key();
  if (const auto known = RANKD_TRY(history_.find_allocation_key(key))) return *known;
  return allocations_.create(request.allocation(), uid, key);
}

Result<> Administration::release(uint64_t allocation) {
  RANKD_TRY(allocations_.release(allocation));
  for (auto& [id, job] : jobs_.all()) {
    if (job.header.allocation() != allocation) continue;
    jobs_.stop(job, {.reason = v1::STOP_REASON_CANCELLED,
                     .message = fmt::format("allocation {} was released", allocation)});
  }
  queue_.retry();
  return {};
}

}  // namespace rankd
