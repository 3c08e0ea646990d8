#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "lib/controller/logic/job_table.h"

namespace rankd {

// What one job is entitled to on a system cluster, beside the cores and GPUs that the planner
// chooses: its memory, the GPUs that it can see, and the hosts that it may use. Make a new
// Entitlements after each change to the ledger.
class Entitlements {
 public:
  Entitlements(NodeTable& nodes, const Ledger& ledger, JobTable& jobs,
               const wire::JobHeader& header, const v1::JobSpec& spec);

  // Makes the nodes that the job could never use unavailable. Fails if the job asks for more memory
  // than any node has.
  Result<> rule_out_nodes(ClusterOffer& offer) const;
  // Fills in each node's memory and visible GPUs.
  void add_to(v1::Plan& plan) const;
  // Fails with kBusy if some node of a plan that add_to() has completed lacks the memory now.
  Result<> check_memory(const v1::Plan& plan) const;
  // Adds holdings for the free cores that have no memory to go with them.
  void hold_cores_without_memory(ClusterOffer& offer) const;

 private:
  // The memory of the job's allocation on the node. Outside an allocation, the node's whole memory.
  uint64_t capacity(const Node& node) const;
  uint64_t free_memory(const Node& node) const;
  uint64_t default_memory(const Node& node, size_t cores) const;
  const Reservation* reservation(const Node& node) const;
  // For a job inside another job: the outer job's part of its plan on this host. Otherwise null.
  const v1::NodePlan* parents_part(std::string_view host) const;
  void add_memory(const Node& node, const CpuSet& cpus, v1::NodePlan& node_plan) const;

  NodeTable& nodes_;
  const Ledger& ledger_;
  const wire::JobHeader& header_;
  const v1::JobSpec& spec_;
  const Job* parent_;
  std::map<std::string_view, const v1::NodePlan*> parents_parts_;
};

// The GPUs that a job can open on one of its nodes.
GpuSet visible_gpus_of(const v1::Plan& plan, const v1::NodePlan& node_plan);

// A job that is submitted inside a rank of `parent` inherits a list of GPUs, numbered as the parent
// sees them. Gives the job's spec with the host's own GPU numbers, or nothing if no number changes.
// `node` may be null.
std::optional<v1::JobSpec> with_host_gpu_numbers(const Node* node, const Ledger& ledger,
                                                 JobId parent, const v1::JobSpec& spec);

}  // namespace rankd
