// Stacks for people. Each text is whole lines, and safe for a terminal.
#pragma once

#include <string>

#include "lib/model/job/job_record.h"

namespace rankd {

// One tree, outermost call first, with the ranks on each branch. The branch of the most ranks comes
// first, and the few that differ are marked. The ranks that have no stack follow, with the reasons.
std::string describe_stacks(const v1::Stacks& stacks);

// "ranks 4-7 on n2: its node does not answer".
std::string describe_unsampled(const v1::Unsampled& left);

// Where the ranks that failed have crashed, in the job and in those that it spawned. Empty unless
// the job asked for stack traces. Each heading starts with "<program>: ".
std::string describe_crashes(const JobRecord& job, std::string_view program);

// The stacks that the job recorded at its time limit, under such a heading. Empty if it has none.
std::string describe_recorded_stacks(const JobRecord& job, std::string_view program);

}  // namespace rankd
