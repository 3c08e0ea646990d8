#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/ledger.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// Holds users and groups to the site's limits. This class counts their waiting and running jobs,
// and asks the Ledger for their cores, GPUs and memory. Each failure names the limit.
class Quotas {
 public:
  Quotas(const SiteLimits& limits, Ledger& ledger) : limits_(limits), ledger_(ledger) {}

  bool apply_to(const v1::User& user) const { return !rules_for(user).empty(); }
  // Equal for users whose jobs count against the same limits.
  std::string key_of(const v1::User& user) const;

  // Writes the user's limit on wall time into the header. Fails if the job asks for more.
  Result<> limit_time(const v1::User& user, const v1::Ending& ending,
                      wire::JobHeader& header) const;
  // Fails with kOverLimit while other jobs leave no room, and with kDenied if the job is over a
  // limit by itself.
  Result<> check_start(const v1::User& user, const wire::JobHeader& header, const v1::JobSpec& spec,
                       const v1::Plan& plan);
  // Fails if the user may not have another job waiting.
  Result<> check_wait(const v1::User& user);

  // Both replace the job's earlier count. A running job's plan must be in the ledger.
  void count_waiting(const Job& job) { count(job, &JobCounts::waiting); }
  void count_running(const Job& job, const v1::Plan& plan);
  void forget(JobId job);

 private:
  // The limits of one user or group.
  struct Rule {
    LimitHolder holder;
    // Such as "user alice".
    std::string name;
    Limits limits;
  };
  struct JobCounts {
    int64_t running = 0;
    int64_t waiting = 0;
  };

  std::vector<Rule> rules_for(const v1::User& user) const;
  void count(const Job& job, int64_t JobCounts::* counter);

  const SiteLimits& limits_;
  Ledger& ledger_;
  std::map<LimitHolder, JobCounts> counts_;
  // For each job, the counters in `counts_` that include the job.
  std::map<JobId, std::vector<int64_t*>> counters_;
};

}  // namespace rankd
