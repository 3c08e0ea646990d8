#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/controller/logic/allocations.h"
#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/store.h"

namespace rankd {

// Finds jobs and idempotency keys: in the controller's memory while a job is active, and in the
// store afterwards.
class JobHistory {
 public:
  // `store` is null for a standalone run.
  JobHistory(JobTable& jobs, Allocations& allocations, Store* store)
      : jobs_(jobs), allocations_(allocations), store_(store) {}

  // The pointer is valid until the next call. Fails with kNotFound if there is no such job.
  Result<Job*> find(JobId id);
  // Up to `count` jobs with numbers below `before`, newest first.
  Result<std::vector<v1::JobSummary>> list(JobId before, size_t count, bool active_only);
  // As in Store.
  Result<std::vector<v1::DailyUsage>> list_usage(int64_t first, int64_t end, size_t count);

  // The job or allocation that an earlier request with this key has made, if any. An empty key
  // matches nothing, and a key that is too long is an error.
  Result<std::optional<JobId>> find_job_key(uint32_t uid, const std::string& key);
  Result<std::optional<uint64_t>> find_allocation_key(const std::string& key);

  // Drops the cached copy of the job that was last read from the store. Call this when stored jobs
  // have changed.
  void forget_loaded() { loaded_.reset(); }

 private:
  JobTable& jobs_;
  Allocations& allocations_;
  Store* store_;
  // The job that was last read from the store, since a client tends to ask for several pages of one
  // job.
  std::optional<Job> loaded_;
};

}  // namespace rankd
