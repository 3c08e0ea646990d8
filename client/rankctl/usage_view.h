// What `rankctl top` prints. docs/reference/rankctl.md defines the JSON.
#pragma once

#include <cstddef>
#include <string>

#include "client/rankctl/sweep_ranks.h"
#include "rankd/v1/requests.pb.h"

namespace rankd {

// Formats a row for each rank if all fit in about `rows` lines. Otherwise it shows the ranks that
// stand out, and a summary by node.
std::string describe_usage(const v1::SampleUsageResponse& sample, size_t rows);
// The same for the ranks of all sampled tasks, each with its task, job and item.
std::string describe_sweep_usage(const SweepRanks& ranks, size_t rows);

std::string usage_as_json(uint64_t job, const v1::SampleUsageResponse& sample);
std::string sweep_usage_as_json(uint64_t sweep, const SweepRanks& ranks);

}  // namespace rankd
