#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "lib/base/core/rate_limit.h"
#include "lib/base/core/time.h"
#include "lib/base/sets/id_set.h"
#include "lib/controller/logic/actions.h"
#include "lib/controller/logic/signal_log.h"
#include "lib/controller/logic/store.h"
#include "lib/model/job/endpoint.h"
#include "lib/model/job/job_record.h"
#include "lib/model/job/tree.h"

namespace rankd {

// A job in the controller's memory.
struct Job {
  Job() = default;
  explicit Job(StoredJob stored)
      : header(std::move(stored.header)), lacks_variables(stored.lacks_variables) {
    for (v1::JobEvent& event : stored.events) add_event(std::exchange(event, {}));
  }

  void add_event(const v1::JobEvent& event) {
    record.apply(event);
    if (event.has_signaled()) signals.add(event.signaled(), event.time_ns());
    events.emplace_back(event);
  }

  JobId id() const { return JobId(header.job()); }
  bool is_spawned() const { return header.has_spawner(); }
  bool ended() const { return record.result().has_value(); }
  // A task's item is not for every caller: see Rights::may_see_item().
  v1::JobSummary summary() const {
    v1::JobSummary summary = record.summary();
    summary.set_allocation(header.allocation());
    summary.set_parent(header.parent());
    if (record.spec().has_task()) {
      constexpr size_t kLongestListedItem = 1024;
      const v1::Task& task = record.spec().task();
      v1::Task& listed = *summary.mutable_task();
      listed.set_index(task.index());
      listed.set_item(task.item().substr(0, kLongestListedItem));
      listed.set_sweep(task.sweep() != 0 ? task.sweep() : id().value);
    }
    return summary;
  }
  Result<> check_running() const {
    if (!ended() && record.planned()) return {};
    return fail_as(ErrorKind::kConflict, "job {} has {}", id().value,
                   ended() ? "ended" : "not started");
  }

  // A spawned job inherits the variables of the job that was submitted.
  Result<> check_has_variables() const {
    if (!lacks_variables) return {};
    return fail_as(ErrorKind::kConflict,
                   "job {} cannot spawn: the controller's store was restored from a backup, and "
                   "backups have no environments",
                   id().value);
  }

  // The node at which this endpoint's packets arrive. A node's index must be in the plan.
  const std::string& host_of(Endpoint end) const {
    return end.node() ? record.plan().nodes(static_cast<int>(*end.node())).host() : header.origin();
  }

  wire::JobHeader header;
  std::vector<PackedEvent> events;
  JobRecord record;
  SignalLog signals;
  // As in StoredJob.
  bool lacks_variables = false;
  // For a job in Changes::doubted_jobs: the nodes that have not yet said whether they still have
  // the job.
  NodeSet doubted_nodes;

  // The members below are not stored.
  std::set<ClientId> watchers;
  // The spawned jobs that have not ended. A job, and those that it spawns, stop and end together.
  std::set<JobId> children;
  // For a sweep's task: the CPU time and the highest peak of the ranks of the jobs that have run
  // inside it. The task's last rank reports them as its own, as it would for child processes.
  uint64_t inner_cpu_ns = 0;
  uint64_t inner_peak_bytes = 0;
  // The rankrun of an attached job, while it is connected.
  std::optional<ClientId> launcher;
  // When one of its nodes last came back into contact.
  int64_t resumed_ns = 0;
  // Under an idle limit: the nodes that have reached the limit or are done. A root job also keeps
  // the last time that a node of its family finished without having been idle.
  NodeSet idle_nodes;
  int64_t last_active_ns = 0;
  // The job has reached a time limit, and will be stopped once its stacks have been sampled.
  bool awaits_stacks = false;
  // What every node's Launch has in common, serialized, once one has been made.
  std::string common_launch;

  // Limits how often deaths, lost nodes and new routes are announced. Any node can cause an
  // announcement, and each announcement goes to all of the job's nodes.
  RateLimit announcements;
  std::vector<Rank> unannounced_deaths;
  RankSet announced_deaths;
  // The nodes that are done while ranks still run elsewhere, and the subset that has been
  // announced.
  NodeSet lost_nodes;
  NodeSet announced_lost_nodes;
  // The pairs of hosts that cannot connect, and of which the job's user has been warned.
  std::set<std::pair<std::string, std::string>> unreachable;
  bool launcher_needs_routes = false;
  // The user has been told that ranks run on without connecting.
  bool is_warned_of_unconnected = false;
};

}  // namespace rankd
