// Asks the planner which of a sweep's tasks fit, alone and beside each other.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/model/placement/planner.h"
#include "lib/session/run/prepared_sweep.h"

namespace rankd {

// Each running task has a connection to rankd, which allows one user 1,024 connections.
inline constexpr uint32_t kMostParallelTasks = 1000;

// Plans a job without starting it. It fails with kBusy if the job could start later.
using TaskPlanner = std::function<Result<v1::Plan>(const v1::JobSpec&)>;

// Refuses a sweep in which the sizes of a task that is left to run can never fit.
Result<> check_tasks_fit(const PreparedSweep& sweep, const TaskPlanner& plan);

// Knows what the sweep's running tasks hold, and from that whether another task could start now.
// TaskRoom sees no other job, so its answer is only an estimate: the controller decides.
class TaskRoom {
 public:
  // The place that a task would get.
  struct Fit {
    v1::Plan plan;
    // If set, the task must ask for these hosts, which have the slots that are still free.
    std::optional<google::protobuf::RepeatedPtrField<v1::Host>> hosts;
  };

  TaskRoom() = default;
  // `idle` has the cluster's nodes. `slots` is as in SweepRequest.
  TaskRoom(ClusterOffer idle, const v1::JobSpec& spec,
           const std::map<std::string, uint32_t>& slots);

  // Whether some host has fewer slots than cores. The controller counts slots only within one job.
  bool has_slot_limits() const { return !limits_.empty(); }
  bool is_empty() const { return plans_.empty(); }

  // Only the tasks with numbers below `before` count. Gives nothing if they leave no room.
  std::optional<Fit> find(v1::JobSpec spec, uint32_t before = UINT32_MAX) const;
  // How many tasks of this spec fit at once on the idle nodes, from 1 to kMostParallelTasks.
  uint32_t count_fitting(const v1::JobSpec& spec) const;

  void hold(uint32_t task, v1::Plan plan) { plans_[task] = std::move(plan); }
  void release(uint32_t task) { plans_.erase(task); }

 private:
  struct SlotLimit {
    std::string node;
    uint32_t slots = 0;
  };
  // The nodes with what some tasks hold, and the number of those tasks' ranks on each node.
  struct Load {
    explicit Load(ClusterOffer idle);
    void add(const v1::Plan& plan);

    ClusterOffer offer;
    std::map<std::string, size_t> positions;
    std::map<std::string, uint32_t> ranks;
  };

  std::optional<Fit> find_under(v1::JobSpec spec, const v1::Plan& alone, const Load& load) const;

  ClusterOffer idle_;
  // By the host's name in the request.
  std::map<std::string, SlotLimit> limits_;
  std::map<uint32_t, v1::Plan> plans_;
};

}  // namespace rankd
