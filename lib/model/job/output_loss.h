// Records in a job's result which ranks' output is cut short. A job that has lost output never has
// the exit code 0.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "lib/base/sets/id_set.h"
#include "lib/model/job/job_record.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// Adds one entry for these ranks. Numbers beyond the job's last rank stand for spawned ranks, as
// they do in tagged output, and the entry names no host for those.
void add_output_loss(const JobRecord& job, const RankSet& ranks, std::string_view reason,
                     v1::JobResult& result);

// Adds the ranks of each node for which `reason_of` gives a reason. Nodes with the same reason
// share an entry.
void add_output_losses(const JobRecord& job,
                       const std::function<std::string_view(uint32_t node)>& reason_of,
                       v1::JobResult& result);

}  // namespace rankd
