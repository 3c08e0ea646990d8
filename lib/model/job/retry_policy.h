// Decides whether a job that has ended runs again, where and when. It is a pure function of the
// job's record, so rankrun and the controller reach the same decision.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/model/job/job_record.h"

namespace rankd {

inline constexpr uint32_t kMostRetries = 10'000;

struct RetryDecision {
  // The next attempt, if there is to be one.
  std::optional<v1::JobSpec> next;
  // A sentence for the user. Empty where there was nothing to decide, as after a success.
  std::string reason;
};

// `spec` is the one that the attempt was made from. `is_blameless` says that the hosts or the
// cluster made a sweep's task fail, which is then retried a few times beside its retries.
RetryDecision decide_retry(const v1::JobSpec& spec, const JobRecord& job,
                           const v1::JobResult& result, bool is_blameless = false);

// Whether a failure of this job could be followed by another attempt in the same place. That is
// never so for a sweep's task, which gives its cores to the next task.
bool may_restart(const v1::JobSpec& spec);

// Fails if a submitted job's request for restarts makes no sense.
Result<> check_restarts(const v1::JobSpec& spec);

}  // namespace rankd
