// Who holds which resources on one node, and functions that present this to the planner and in
// listings. Only the Ledger changes a node's real holdings. To learn what a change would do, other
// code passes these functions a changed copy.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "lib/controller/logic/node_table.h"
#include "lib/controller/logic/tenancy.h"
#include "lib/model/placement/planner.h"

namespace rankd {

// An allocation's part of one node.
struct Reservation : Resources {
  // Empty allows memory on any NUMA node.
  NumaSet mems;
  // 0 stands for the node's memory in proportion to the CPUs.
  uint64_t memory_bytes = 0;
};

// What is kept on one node for a job's next attempt: the job's own place there, or a whole spare.
struct Holdover : Resources {
  uint32_t uid = 0;
  uint64_t allocation = 0;
  GpuSeats gpu_seats;
};

struct NodeHoldings {
  // Every job that may have a process on the node, even a job that holds nothing.
  std::map<JobId, Tenancy> jobs;
  std::map<JobId, Holdover> holdovers;
  std::map<uint64_t, Reservation> allocations;
  // What launchers outside this cluster have claimed on the host.
  std::vector<Holding> foreign_claims;
  // Jobs that the controller has ended as lost, and that the node still has. Nothing new is placed
  // on the node until they are gone.
  std::set<JobId> leftovers;
};

// The job to which a node is offered.
struct Applicant {
  // The job's owner, on a system cluster. The job may share cores only with this user's jobs.
  std::optional<uint32_t> uid;
  // The jobs in whose ranks this job's rankrun runs. What they hold is on offer, even on a drained
  // node.
  std::set<JobId> enclosing_jobs;
  uint64_t allocation = 0;
  // The attempt before this job, whose holdover is on offer.
  JobId previous_attempt;
  // As Tenancy::parent.
  JobId parent;
};

uint64_t reserved_memory_bytes(const Node& node, const Reservation& reservation);
// The memory that is granted to one allocation's jobs. Allocation 0 stands for the jobs outside any
// allocation.
MemoryUse memory_of_jobs(const Node& node, const NodeHoldings& holdings, uint64_t allocation);
// The memory of all allocations, and of the jobs outside them.
uint64_t held_memory_bytes(const Node& node, const NodeHoldings& holdings);

// The node as the planner sees it, with a list of what others hold there and the applicant may not
// use.
NodeOffer make_offer(const Node& node, const NodeHoldings& holdings, const Applicant& applicant);
v1::Node describe_node(const Node& node, const NodeHoldings& holdings);

}  // namespace rankd
