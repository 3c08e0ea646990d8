// The controller's durable state, whatever database holds it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/core/time.h"
#include "lib/controller/logic/actions.h"

namespace rankd {

struct StoredJob {
  wire::JobHeader header;
  std::vector<v1::JobEvent> events;
  // Only Store::load() fills in the members below, and puts the job's variables back into its first
  // event.
  std::vector<wire::RankRequestRecord> rank_requests;
  // The job had variables, which a backup has left out.
  bool lacks_variables = false;
  // As in Changes::doubted_jobs.
  bool is_doubted = false;
};

// An accounting line that may not have reached the accounting file.
struct UnwrittenAccount {
  wire::Account line;
  std::optional<AccountClaim> claim;
};

// A place in the store's events, which are in order of their jobs and offsets.
struct EventPlace {
  JobId job;
  uint64_t offset = 0;
};

// One step of erasing the variables that an earlier release has stored inside events.
struct ErasureStep {
  // The jobs whose events had variables.
  std::vector<JobId> jobs;
  // Where the next step begins. Unset after the last one.
  std::optional<EventPlace> next;
};

// What a controller starts from.
struct StoredState {
  uint64_t last_job = 0;
  uint64_t last_allocation = 0;
  // The jobs that have not ended.
  std::vector<StoredJob> jobs;
  // A node with an empty topology has the same one as the node before it.
  std::vector<wire::StoredNode> nodes;
  // The allocations that have not been released.
  std::vector<wire::StoredAllocation> allocations;
  std::vector<std::string> revoked_certificates;
  std::vector<UnwrittenAccount> unwritten_accounts;
  // As in Changes::cluster. Empty until a controller has named the cluster.
  std::string cluster;
  // Set in a backup, until a controller has started from it: the highest issued ids when the backup
  // was made.
  std::optional<wire::IssuedIds> backup;
};

// A position in the listing of usage has the day since 1970 in its upper half, and a uid in its
// lower half.
inline constexpr int64_t kDay = 24 * 3600 * kSecond;
inline int64_t usage_position(int64_t time_ns, uint32_t uid) {
  return (time_ns / kDay) << 32 | uid;
}

struct Retention {
  // An ended job is deleted once it is past either `age_ns` or `jobs`.
  int64_t age_ns = 0;
  int64_t jobs = 0;
  int64_t cluster_events = 0;
};

// One connection to the database, for one thread at a time. rankctld opens two: the controller's
// logic reads through one, and a thread of its own commits through the other. A reader must see
// every commit that has returned, and must not wait for one that is under way.
class Store {
 public:
  virtual ~Store() = default;

  virtual Result<StoredState> load() = 0;
  // Fails with kNotFound if there is no such job.
  virtual Result<StoredJob> load_job(JobId job) = 0;
  // These two look up an idempotency key, also among the ended jobs and released allocations.
  virtual Result<std::optional<JobId>> find_job(uint32_t uid, const std::string& key) = 0;
  virtual Result<std::optional<uint64_t>> find_allocation(const std::string& key) = 0;
  // Up to `count` ended jobs with numbers below `before`, newest first.
  virtual Result<std::vector<v1::JobSummary>> list_ended_jobs(JobId before, size_t count) = 0;
  // Up to `count` sums, from the usage_position() `first` to just before `end`.
  virtual Result<std::vector<v1::DailyUsage>> list_usage(int64_t first, int64_t end,
                                                         size_t count) = 0;
  // The offset of the newest cluster event, or 0.
  virtual Result<uint64_t> last_cluster_event() = 0;
  // Up to `count` of the cluster events that are still kept, from `offset` on.
  virtual Result<std::vector<v1::ClusterEvent>> list_cluster_events(uint64_t offset,
                                                                    size_t count) = 0;

  // Writes all of the changes or none, in order. The changes are durable when this returns. With no
  // changes this still writes something, to find out whether the store is writable.
  virtual Result<> commit(std::span<const Changes* const> changes) = 0;
  // Deletes a batch of the records that are past their retention. Returns whether more such records
  // may remain.
  virtual Result<bool> prune(int64_t now_ns, const Retention& retention) = 0;

  // The methods below concern a database's files, so a store in memory has nothing to do for them.

  // Fails unless the disk has room for a small commit, and sets that room aside if it can.
  virtual Result<> reserve_room() { return {}; }
  // An earlier release stored variables inside events. This moves the unfinished jobs' variables to
  // rows from which they can be destroyed. Call it before load().
  virtual Result<> upgrade() { return {}; }
  // Clears the database's files of the keys to ended jobs' variables. Fails, and does not wait,
  // while a backup is being made.
  virtual Result<> scrub_keys() { return {}; }
  // The last step also rewrites the database's files, so that no copy of what was erased remains.
  virtual Result<ErasureStep> erase_old_variables(EventPlace /*from*/) { return {}; }
};

}  // namespace rankd
