#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "lib/base/core/ids.h"
#include "lib/controller/logic/actions.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The outcomes of ranks' requests that must not be carried out twice, such as a spawn. An outcome
// is committed with the request's effect, and kept until the shepherd acknowledges the answer. So a
// shepherd that asks again after a restart gets the answer that it missed.
class KeptAnswers {
 public:
  using Outcome = wire::RankRequestRecord::Outcome;

  explicit KeptAnswers(Actions& actions) : actions_(actions) {}

  void restore(uint32_t uid, JobId job, const Outcome& outcome) { add(uid, job, outcome); }

  // An answer that is too large to store is kept as a refusal.
  void keep(uint32_t uid, JobId job, Outcome outcome);
  const Outcome* find(JobId job, uint32_t node, uint64_t serial) const;
  void drop(JobId job, uint32_t node, uint64_t serial);
  void forget_jobs(const std::function<bool(JobId)>& has_ended);

  // Returns false if the user's shepherds have so many unacknowledged answers that they may ask for
  // no more.
  bool has_room(uint32_t uid) const;

 private:
  struct OfJob {
    uint32_t uid = 0;
    // By node and serial.
    std::map<std::pair<uint32_t, uint64_t>, Outcome> outcomes;
  };

  void add(uint32_t uid, JobId job, const Outcome& outcome);

  Actions& actions_;
  std::map<JobId, OfJob> jobs_;
  std::map<uint32_t, size_t> bytes_of_user_;
};

}  // namespace rankd
