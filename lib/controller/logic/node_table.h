#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/controller/logic/actions.h"
#include "lib/model/topology/topology.h"

namespace rankd {

// Orders host names so that n2 comes before n10.
struct NaturalOrder {
  bool operator()(const std::string& left, const std::string& right) const;
};

// A node's hardware and its connection. The Ledger knows what is held on the node.
struct Node {
  const std::string& name() const { return stored.description().name(); }
  // When the node's certificate expires, or 0 for a node that does not say.
  int64_t certificate_expiry_ns() const { return stored.description().certificate_expiry_ns(); }
  // The memory that jobs may have in all. 0 where memory is not counted.
  uint64_t memory_bytes() const { return stored.description().memory_bytes(); }
  // The memory that a job gets with this many cores, unless it asks for another amount.
  uint64_t memory_for_cores(size_t cores) const;

  wire::StoredNode stored;
  std::shared_ptr<const Topology> topology;
  // What the node offers to jobs.
  CpuSet cpus;
  GpuSet gpus;

  v1::NodeState state = v1::NODE_STATE_SILENT;
  std::optional<LinkId> link;
  int64_t last_heard_ns = 0;
  // The node is in the store, and has not connected since the controller started.
  bool awaited = false;
  // The node's first health check has not ended.
  bool checking = false;
};

// The cluster's nodes, by name. A Node keeps its address in memory until it is forgotten.
class NodeTable {
 public:
  using Nodes = std::map<std::string, Node, NaturalOrder>;

  // Adds the node, or updates its description. Pass `topology` to save parsing the description's.
  Result<Node*> describe(const wire::NodeDescription& description,
                         std::shared_ptr<const Topology> topology = nullptr);
  // Whether the table has the node already, exactly as described.
  bool has(wire::NodeDescription description);

  Node* find(const std::string& name);
  // For a name from an allocation or from a job in memory, whose nodes cannot be forgotten.
  Node& at(const std::string& name) { return nodes_.at(name); }
  void forget(const std::string& name) { nodes_.erase(name); }
  Nodes& all() { return nodes_; }

 private:
  Nodes nodes_;
  // The parsed topologies by their XML, so that nodes with the same hardware share one.
  std::map<std::string, std::weak_ptr<const Topology>, std::less<>> topologies_;
};

// The NAME=VALUE entries by which the node's starter granted it GPUs.
std::vector<std::string> gpu_variables_of(const wire::NodeDescription& description);

}  // namespace rankd
