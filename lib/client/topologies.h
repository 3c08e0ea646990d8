#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lib/model/placement/planner.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// The hardware of a cluster's nodes, for drawings and estimates.
class Topologies {
 public:
  using Call = std::function<Result<wire::Reply>(wire::Request)>;

  static Result<Topologies> fetch(const Call& call) {
    Topologies all;
    wire::Request request;
    v1::ListNodesRequest& listing = *request.mutable_list_nodes();
    listing.set_with_topologies(true);
    std::map<std::string, std::shared_ptr<const Topology>> kinds;
    do {
      const v1::ListNodesResponse page = RANKD_TRY(call(request)).list_nodes();
      for (const v1::Node& node : page.nodes()) {
        const std::string& xml = page.topologies().at(static_cast<int>(node.topology()));
        std::shared_ptr<const Topology>& kind = kinds[xml];
        if (!kind) kind = RANKD_TRY(Topology::from_xml(xml));
        all.by_host_[node.name()] = kind;
        if (node.state() != v1::NODE_STATE_UP || node.drained()) continue;
        all.in_service_.push_back({node.name(), kind, CpuSet::parse(node.cpus()).value_or(CpuSet()),
                                   GpuSet::parse(node.gpus()).value_or(GpuSet())});
      }
      listing.set_page_token(page.next_page_token());
    } while (!listing.page_token().empty());
    return all;
  }

  // Null for a host that the cluster does not have. Like hosts give the same one.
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
