#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/node_table.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// Counts what each user and group has, and holds that against the site's limits. A core that
// several of their jobs share counts once. Each failure names the limit.
class Quotas {
 public:
  Quotas(const SiteLimits& limits, NodeTable& nodes) : limits_(limits), nodes_(nodes) {}

  bool apply_to(const v1::User& user) const { return !holders_of(user).empty(); }
  // Equal for users whose jobs count against the same limits.
  std::string key_of(const v1::User& user) const;

  // Notes the user's longest time in the header. Fails if the job asks for more.
  Result<> limit_time(const v1::User& user, const v1::Ending& ending,
                      wire::JobHeader& header) const;
  // Fails with kOverLimit while other jobs leave no room, and with kDenied if there never is any.
  Result<> check_start(const v1::User& user, const wire::JobHeader& header, const v1::JobSpec& spec,
                       const v1::Plan& plan);
  Result<> check_wait(const v1::User& user);

  // Each replaces what was counted for the job before.
  void count_waiting(const Job& job);
  void count_running(const Job& job, const v1::Plan& plan);
  void forget(JobId job);

 private:
  // A user or a group that has limits.
  struct Holder {
    // Whether it is a group, and its gid or uid.
    std::pair<bool, uint32_t> id;
    std::string name;
    Limits limits;
  };
  struct Amount {
    int64_t cores = 0;
    int64_t gpus = 0;
    int64_t memory_bytes = 0;

    Amount& operator+=(const Amount& more);
  };
  struct Tally {
    Amount taken;
    int64_t running_jobs = 0;
    int64_t waiting_jobs = 0;
    std::map<std::string, std::map<JobId, Tenancy>> by_host;
  };
  struct Counted {
    std::vector<Tally*> tallies;
    bool is_part_of_another = false;
    // Empty while the job waits.
    std::vector<std::string> hosts;
  };

  std::vector<Holder> holders_of(const v1::User& user) const;
  Amount beyond(const Tally& tally, const std::string& host, const Tenancy& tenancy);
  Amount beyond(const Tally& tally, wire::JobHeader header, const v1::Plan& plan);

  const SiteLimits& limits_;
  NodeTable& nodes_;
  std::map<std::pair<bool, uint32_t>, Tally> tallies_;
  std::map<JobId, Counted> jobs_;
};

}  // namespace rankd
