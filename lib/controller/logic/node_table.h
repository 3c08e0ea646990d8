#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/controller/logic/actions.h"
#include "lib/controller/logic/tenancy.h"
#include "lib/model/placement/planner.h"

namespace rankd {

// Puts n2 before n10.
struct NaturalOrder {
  bool operator()(const std::string& left, const std::string& right) const;
};

// An allocation's part of one node.
struct Reservation : Resources {
  // Empty allows memory on any NUMA node.
  NumaSet mems;
  // 0 is the CPUs' share of the node's memory.
  uint64_t memory_bytes = 0;
};

// What a job is offered a node for.
struct Applicant {
  // Set where the cluster has several users. Only this one's jobs may then be shared with.
  std::optional<uint32_t> uid;
  // What these hold does not stand in its way. A node that is drained still serves those jobs.
  std::set<JobId> enclosing_jobs;
  uint64_t allocation = 0;
};

struct Node {
  const std::string& name() const { return stored.description().name(); }
  // When the node's certificate expires, or 0 for a node that does not say.
  int64_t certificate_expiry_ns() const { return stored.description().certificate_expiry_ns(); }
  Result<> check_revision(uint32_t needed) const {
    if (stored.description().revision() >= needed) return {};
    return fail_as(ErrorKind::kUnsupported, "the rankd of {} is too old for this; upgrade it",
                   name());
  }

  // The memory that jobs may have. 0 where it is not counted.
  uint64_t memory_bytes() const { return stored.description().memory_bytes(); }
  // What so many cores bring with them, unless more or less is asked for.
  uint64_t memory_for_cores(size_t cores) const;
  uint64_t memory_of(const Reservation& reservation) const;
  // The memory of an allocation's jobs. Allocation 0 stands for all jobs that are in none.
  MemoryUse memory_of_jobs(uint64_t allocation) const;
  // That of all allocations, and of the jobs outside them.
  uint64_t held_memory_bytes() const;

  wire::StoredNode stored;
  std::shared_ptr<const Topology> topology;
  CpuSet cpus;
  GpuSet gpus;

  v1::NodeState state = v1::NODE_STATE_SILENT;
  std::optional<LinkId> link;
  int64_t last_heard_ns = 0;
  // The node is in the store, and has not connected since the controller started.
  bool awaited = false;
  // Its first health check has not ended.
  bool checking = false;

  // The ledger. Every job that may have a process here is listed, also if it holds nothing.
  std::map<JobId, Tenancy> jobs;
  std::map<uint64_t, Reservation> allocations;
  std::vector<Holding> foreign_claims;
  // Jobs that the node still has and the controller has written off. Nothing new is placed on the
  // node until they are gone.
  std::set<JobId> leftovers;
};

// The cluster's nodes, and the ledger of who holds which of their cores and GPUs.
class NodeTable {
 public:
  using Nodes = std::map<std::string, Node, NaturalOrder>;

  // Adds the node, or takes its new description. `topology` saves parsing the description's.
  Result<Node*> describe(const wire::NodeDescription& description,
                         std::shared_ptr<const Topology> topology = nullptr);

  // Whether the table has the node already, exactly as described.
  bool has(wire::NodeDescription description);

  Node* find(const std::string& name);
  // For a name from an allocation or from a job in memory, whose nodes cannot be forgotten.
  Node& at(const std::string& name) { return nodes_.at(name); }
  void forget(const std::string& name) { nodes_.erase(name); }
  Nodes& all() { return nodes_; }

  // Enters a job's plan in the ledger. It enters nothing if the plan cannot be read.
  Result<> hold(const wire::JobHeader& header, const v1::JobSpec& spec, const v1::Plan& plan);

  // The node as placement sees it, with everything on it that stands in the applicant's way.
  static NodeOffer offer(const Node& node, const Applicant& applicant);
  static v1::Node to_message(const Node& node);

 private:
  Nodes nodes_;
  // The parsed topologies by their XML, so that nodes of one kind share one.
  std::map<std::string, std::weak_ptr<const Topology>, std::less<>> topologies_;
};

}  // namespace rankd
