#pragma once

#include <map>
#include <memory>
#include <string>

#include "lib/client/paged_lists.h"
#include "lib/model/placement/planner.h"

namespace rankd {

// A snapshot of the hardware of a cluster's nodes, for drawings and estimates.
class Topologies {
 public:
  static Result<Topologies> fetch(const ClusterCall& call) {
    const v1::ListNodesResponse list = RANKD_TRY(fetch_nodes(call, true));
    Topologies all;
    std::map<std::string, std::shared_ptr<const Topology>> kinds;
    for (const v1::Node& node : list.nodes()) {
      const std::string& xml = list.topologies().at(static_cast<int>(node.topology()));
      std::shared_ptr<const Topology>& kind = kinds[xml];
      if (!kind) kind = RANKD_TRY(Topology::from_xml(xml));
      all.by_host_[node.name()] = kind;
      if (node.state() != v1::NODE_STATE_UP || node.drained()) continue;
      all.in_service_.push_back({node.name(), kind, CpuSet::parse(node.cpus()).value_or(CpuSet()),
                                 GpuSet::parse(node.gpus()).value_or(GpuSet())});
    }
    return all;
  }

  // Returns null for a host that the cluster does not have. Identical hosts return the same object.
  const Topology* operator()(const std::string& host) const {
    const auto found = by_host_.find(host);
    return found == by_host_.end() ? nullptr : found->second.get();
  }

  // The nodes that take jobs, as if they were idle.
  const std::vector<NodeOffer>& in_service() const { return in_service_; }

 private:
  std::vector<NodeOffer> in_service_;
  std::map<std::string, std::shared_ptr<const Topology>> by_host_;
};

}  // namespace rankd
