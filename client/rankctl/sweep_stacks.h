// What `rankctl stacks` prints for a sweep. docs/reference/inspection.md defines the JSON.
#pragma once

#include <string>

#include "client/rankctl/sweep_ranks.h"

namespace rankd {

// One tree for all tasks, with the tasks on each branch.
std::string describe_sweep_stacks(const SweepRanks& ranks);

std::string sweep_stacks_as_json(uint64_t sweep, const SweepRanks& ranks);

}  // namespace rankd
