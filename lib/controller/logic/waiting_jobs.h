#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/base/core/ids.h"

namespace rankd {

// The waiting jobs, grouped by kind. Jobs of one kind ask for the same places. So while the first
// job of a kind cannot start, the queue need not look at the others.
class WaitingJobs {
 public:
  // Jobs in different lines do not compete: each allocation has its own cores.
  struct Line {
    // False for a job that starts or fails even when every core is held.
    bool needs_free_core = true;
    uint64_t allocation = 0;
    auto operator<=>(const Line&) const = default;
  };

  void add(JobId job, uint32_t uid, Line line, std::string kind);
  // Does nothing for a job that is not there.
  void remove(JobId job);

  bool contains(JobId job) const { return jobs_.contains(job); }
  size_t count_of(uint32_t uid) const;
  // The jobs of the same kind as `job`, including `job`.
  const std::set<JobId>& alike(JobId job) const { return jobs_.at(job).kind->second; }
  std::vector<Line> lines() const;
  // The lowest job above `after` that is the first of its kind, or JobId() if there is none.
  JobId next_first_of_a_kind(Line line, JobId after) const;

 private:
  using Kinds = std::map<std::pair<Line, std::string>, std::set<JobId>>;
  struct Place {
    Kinds::iterator kind;
    uint32_t uid = 0;
  };

  Kinds kinds_;
  std::map<JobId, Place> jobs_;
  std::map<Line, std::set<JobId>> firsts_;
  std::map<uint32_t, size_t> count_by_uid_;
};

}  // namespace rankd
