#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/controller/logic/node_holdings.h"

namespace rankd {

// A user or a group whose jobs count together against the site's limits.
struct LimitHolder {
  bool is_group = false;
  // The gid or the uid.
  uint32_t id = 0;
  auto operator<=>(const LimitHolder&) const = default;
};

// What some jobs take up together. A core or a GPU that several of them run on counts once.
struct ResourceTotals {
  ResourceTotals& operator+=(const ResourceTotals& more);
  ResourceTotals& operator-=(const ResourceTotals& less);
  bool operator==(const ResourceTotals&) const = default;

  int64_t cores = 0;
  int64_t gpus = 0;
  int64_t memory_bytes = 0;
};

// The only record of who holds which cores, memory and GPUs: jobs, allocations, and launchers
// outside the cluster. The ledger also sums up the jobs of each user and group that has limits.
// The ledger decides nothing: JobQueue and Allocations check a change before they enter it.
class Ledger {
 public:
  explicit Ledger(NodeTable& nodes) : nodes_(nodes) {}

  // The reference is valid until the ledger's next change.
  const NodeHoldings& on(const Node& node) const;
  // A copy of the ids, for a loop that changes the ledger.
  std::vector<JobId> jobs_on(const Node& node) const;

  // Enters a job on each node of its plan. Enters nothing if the plan cannot be read.
  Result<> hold(const wire::JobHeader& header, const v1::JobSpec& spec, const v1::Plan& plan);
  // Does nothing if the job has nothing on the node.
  void release(JobId job, const Node& node);

  // Keeps what the plan holds for the job's next attempt, even after release(). `with_spares` also
  // keeps all of each spare host, unless the job holds nothing.
  void begin_holdover(const wire::JobHeader& header, const v1::Plan& plan, bool with_spares);
  // Returns whether the job had a holdover.
  bool end_holdover(JobId job);
  // The earlier attempt whose holdover this job may take over, or JobId().
  JobId find_inheritance(const wire::JobHeader& header, const v1::JobSpec& spec) const;

  // Replaces the allocation's part of the node.
  void reserve(uint64_t allocation, const Node& node, Reservation reservation);
  void unreserve(uint64_t allocation, const Node& node);

  void set_foreign_claims(const Node& node, std::vector<Holding> claims);
  void set_leftovers(const Node& node, std::set<JobId> jobs);
  void remove_leftover(const Node& node, JobId job);
  // Call this before the NodeTable forgets the node, which must have no job or allocation.
  void forget(const Node& node) { pages_.erase(&node); }

  // From now on, what the job holds counts for these holders and for no others.
  void count_for(const std::vector<LimitHolder>& holders, JobId job, const v1::Plan& plan);
  ResourceTotals totals_of(LimitHolder holder) const;
  // How much a plan that is not in the ledger would add to the holder's totals. Without a holder,
  // gives what the plan takes up by itself.
  Result<ResourceTotals> growth_by(const wire::JobHeader& header, const v1::JobSpec& spec,
                                   const v1::Plan& plan, std::optional<LimitHolder> holder) const;

 private:
  // One holder's jobs on one node, and their part of the holder's totals.
  struct Subtotal {
    std::set<JobId> jobs;
    ResourceTotals totals;
  };
  struct Page {
    NodeHoldings holdings;
    std::map<LimitHolder, Subtotal> subtotals;
  };

  void stop_counting(JobId job, const Node& node, Page& page);
  void recount(LimitHolder holder, const Node& node, Page& page);
  const Subtotal* find_subtotal(const Node& node, std::optional<LimitHolder> holder) const;
  ResourceTotals sum(const Node& node, std::optional<LimitHolder> holder,
                     const Tenancy* extra = nullptr) const;

  NodeTable& nodes_;
  std::unordered_map<const Node*, Page> pages_;
  std::map<LimitHolder, ResourceTotals> totals_;
  // The owner of each holdover, and the names of its nodes, which may since have been forgotten.
  std::map<JobId, std::pair<uint32_t, std::vector<std::string>>> holdovers_;
};

}  // namespace rankd
