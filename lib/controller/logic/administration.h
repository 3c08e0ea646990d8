#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/controller/logic/job_history.h"
#include "lib/controller/logic/job_queue.h"

namespace rankd {

// Carries out the requests that change the cluster itself: its nodes and its allocations. The
// caller's rights must have been checked.
class Administration {
 public:
  Administration(Actions& actions, NodeTable& nodes, Ledger& ledger, Allocations& allocations,
                 JobTable& jobs, JobQueue& queue, JobHistory& history)
      : actions_(actions),
        nodes_(nodes),
        ledger_(ledger),
        allocations_(allocations),
        jobs_(jobs),
        queue_(queue),
        history_(history) {}

  // Drains or resumes all of the nodes, or none.
  Result<> drain(const Caller& caller, const v1::DrainNodesRequest& request);
  // Drains a node for a fault that the node has found in itself. A node that is already drained
  // keeps its earlier reason.
  void drain_for_fault(Node& node, const std::string& fault);
  // Removes all of the nodes, or none. Fails if any of them is up, or is in an allocation or a job.
  Result<> forget(const Caller& caller, const v1::ForgetNodesRequest& request);

  // Sets resources aside for the caller's user, and gives the allocation's number.
  Result<uint64_t> allocate(const Caller& caller, const v1::CreateAllocationRequest& request);
  Result<> resize(const Caller& caller, const v1::ResizeAllocationRequest& request);
  // Also cancels the allocation's jobs.
  Result<> release(const Caller& caller, uint64_t allocation);
  // Releases an allocation whose lease has run out.
  void end_lease(uint64_t allocation);

  // Adds to the certificates that are refused, and tells every node.
  void revoke(const Caller& caller, const std::vector<std::string>& certificates);
  void restore_revoked(const std::vector<std::string>& certificates);
  const wire::Revocations& revoked() const { return revoked_; }

 private:
  Result<std::vector<Node*>> find_nodes(const std::string& hosts);
  Result<> end_allocation(uint64_t allocation, const std::string& why);

  Actions& actions_;
  NodeTable& nodes_;
  Ledger& ledger_;
  Allocations& allocations_;
  JobTable& jobs_;
  JobQueue& queue_;
  JobHistory& history_;
  wire::Revocations revoked_;
};

}  // namespace rankd
