// Formats stacks as text. Each result consists of whole lines, and is safe to print on a terminal.
#pragma once

#include <string>

#include "lib/model/job/job_record.h"
#include "lib/report/rank_namer.h"

namespace rankd {

// Draws one tree, outermost call first, with the ranks on each branch. The branch with the most
// ranks comes first, and the few ranks that differ are highlighted. Ranks without a stack are
// listed last, with the reasons.
std::string describe_stacks(const v1::Stacks& stacks);

// Two parts of describe_stacks(): the tree of each thread, and the line that says so if only some
// ranks wait in MPI_Finalize.
std::string describe_stack_trees(const v1::Stacks& stacks, const RankNamer& name);
std::string describe_early_finalizers(const v1::Stacks& stacks);

// "ranks 4-7 on n2: its node does not answer".
std::string describe_unsampled(const v1::Unsampled& left, const RankNamer& name = name_ranks);

// Where the ranks that failed have crashed, in the job and in those that it spawned. Empty unless
// the job asked for stack traces. Each heading starts with "<program>: ".
std::string describe_crashes(const JobRecord& job, std::string_view program);

// The stacks that the job recorded at its time limit, under a heading that starts with "<program>:
// ". Empty if there are none.
std::string describe_recorded_stacks(const JobRecord& job, std::string_view program);

}  // namespace rankd
