// Lets a sweep's -n, --cpus-per-rank, --gpus-per-rank and --timeout have placeholders. The rest of
// the parser sees an ordinary value in their place, which TaskSizes replaces for each task.
#pragma once

#include <span>
#include <vector>

#include "lib/cli/options/option_table.h"
#include "lib/session/sweep/task_sizes.h"

namespace rankd {

// Returns the values that have placeholders, and leaves stand-ins for them in the segments.
std::vector<SizePattern> take_size_patterns(std::span<Segment> segments);

// A program whose layout equals the job's has none of its own. This gives it one, if the two will
// differ once the stand-ins are replaced.
void keep_own_layouts(std::span<const SizePattern> patterns, v1::JobSpec& spec);

}  // namespace rankd
