#include "lib/controller/logic/cluster_events.h"

#include <set>

namespace rankd {
namespace {

bool changes_summary(const PackedEvent& event) {
  using Event = v1::JobEvent;
  return event.kind == Event::kSubmitted || event.kind == Event::kWaiting ||
         event.kind == Event::kPlanned || event.kind == Event::kStopping ||
         event.kind == Event::kEnded;
}

}  // namespace

void add_cluster_events(NodeTable& nodes, const Ledger& ledger, JobTable& jobs, int64_t now_ns,
                        Actions& actions) {
  Changes& changes = actions.changes;
  const auto add = [&]() -> v1::ClusterEvent& {
    changes.cluster_events.emplace_back().set_time_ns(now_ns);
    return changes.cluster_events.back();
  };
  for (const std::string& name : changes.forgotten_nodes) add().set_forgotten_node(name);
  for (const wire::StoredNode& node : changes.nodes)
    actions.changed_nodes.insert(node.description().name());
  for (const std::string& name : actions.changed_nodes) {
    if (const Node* node = nodes.find(name))
      (*add().mutable_node() = describe_node(*node, ledger.on(*node))).clear_holdings();
  }
  for (const wire::StoredAllocation& stored : changes.allocations) {
    v1::ClusterEvent& event = add();
    *(stored.released() ? event.mutable_released_allocation() : event.mutable_allocation()) =
        stored.allocation();
  }
  // Each job comes at its last change, so an end is ahead of the start that it has made room for.
  std::map<JobId, const PackedEvent*> last;
  for (const PackedEvent& event : changes.events) {
    if (changes_summary(event)) last[event.job] = &event;
  }
  for (const PackedEvent& event : changes.events) {
    if (!changes_summary(event) || last[event.job] != &event) continue;
    v1::JobSummary& job = *add().mutable_job() = jobs.find(event.job)->summary();
    // A read-only caller gets these events too.
    if (job.has_task()) job.mutable_task()->clear_item();
  }
}

}  // namespace rankd
