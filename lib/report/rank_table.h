#pragma once

#include "lib/model/job/job_record.h"
#include "lib/report/wording.h"

namespace rankd {

// A row for each rank. A column that no rank has a value for is left out.
void write_rank_table(const JobRecord& job, TextBuffer& out);

}  // namespace rankd
