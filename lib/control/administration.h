#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/control/job_history.h"
#include "lib/control/job_queue.h"

namespace rankd {

// Carries out the requests that change the cluster itself: its nodes and its allocations. The
// caller's rights must have been checked.
class Administration {
 public:
  Administration(Actions& actions, NodeTable& nodes, Allocations& allocations, JobTable& jobs,
                 JobQueue& queue, JobHistory& history)
      : actions_(actions),
        nodes_(nodes),
        allocations_(allocations),
        jobs_(jobs),
        queue_(queue),
        history_(history) {}

  // Drains or resumes all of the nodes, or none.
  Result<> drain(const v1::DrainNodesRequest& request);
  // Removes all of the nodes, or none. Fails if one is up, or is in an allocation or a job.
  Result<> forget(const v1::ForgetNodesRequest& request);
  // Sets resources aside for the user `uid`, and gives the allocation's number.
  Result<uint64_t> allocate(uint32_t uid, const v1::CreateAllocationRequest& request);
  // Also cancels the allocation's jobs.
  Result<> release(uint64_t allocation);

 private:
  Result<std::vector<Node*>> find_nodes(const std::string& hosts);

  Actions& actions_;
  NodeTable& nodes_;
  Allocations& allocations_;
  JobTable& jobs_;
  JobQueue& queue_;
  JobHistory& history_;
};

}  // namespace rankd
