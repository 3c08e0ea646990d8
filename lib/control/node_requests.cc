// The requests that change the cluster's nodes.
#include <set>

#include "lib/control/requests.h"
#include "lib/sets/host_list.h"

namespace rankd {

// Each of them once.
Result<std::vector<Node*>> Requests::open_nodes(const Caller& caller, const std::string& hosts) {
  RANKD_TRY(check_administrator(caller));
  std::vector<Node*> nodes;
  std::set<const Node*> seen;
  for (const std::string& name : RANKD_TRY(expand_host_list(hosts))) {
    Node* node = the_.nodes.find(name);
    if (node == nullptr) return fail_as(ErrorKind::kNotFound, "the cluster has no node {}", name);
    if (seen.insert(node).second) nodes.push_back(node);
  }
  return nodes;
}

Result<> Requests::drain(const Caller& caller, const v1::DrainNodesRequest& request) {
  for (Node* node : RANKD_TRY(open_nodes(caller, request.hosts()))) {
    node->stored.set_drained(!request.resume());
    node->stored.set_drain_reason(request.resume() ? "" : request.reason());
    the_.actions.changes.nodes.push_back(node->stored);
  }
  the_.queue.retry();
  return {};
}

Result<> Requests::forget(const Caller& caller, const v1::ForgetNodesRequest& request) {
  const std::vector<Node*> nodes = RANKD_TRY(open_nodes(caller, request.hosts()));
  // A job in memory looks its nodes up by name, also those on which it is done.
  std::map<std::string_view, JobId> users;
  for (const auto& [id, job] : the_.jobs.all()) {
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
    the_.actions.changes.forget_node(name);
    the_.actions.log.push_back(name + " is forgotten");
    the_.nodes.forget(name);
  }
  the_.queue.retry();
  return {};
}

}  // namespace rankd
