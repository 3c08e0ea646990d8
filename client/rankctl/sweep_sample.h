// Samples all running tasks of a sweep. Each task is a job, so a sample of a sweep is made of the
// controller's samples of those jobs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

using TaskNumber = Id<struct TaskNumberTag>;
using TaskSet = IdSet<TaskNumber>;

// One running job of a sweep, and the answer to the request for its sample.
struct TaskSample {
  v1::JobSummary job;
  // The job is not the task's own, but one that its ranks have started by MPI_Comm_spawn or mpirun.
  bool is_inner = false;
  wire::Reply reply;

  uint32_t task() const { return static_cast<uint32_t>(job.task().index()); }
};

struct SweepQuery {
  // The socket of the cluster or the local run that has the sweep.
  std::string address;
  uint64_t sweep = 0;
  // Unset is all. A task that has none of `ranks` is left out.
  std::optional<TaskSet> tasks;
  std::optional<RankSet> ranks;
  // A request for stacks or usage, without its job and ranks.
  wire::Request request;
};

// The samples in order of task. A task that ends before its turn is left out. Fails with kNotFound
// if the sweep has no active task.
Result<std::vector<TaskSample>> sample_sweep(const SweepQuery& query);

}  // namespace rankd
