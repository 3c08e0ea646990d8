// Reads a journal of format 1. That format identifies tasks by position, and records only the
// command line and the directory of their work.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/session/sweep/items.h"
#include "lib/session/sweep/task_table.h"

namespace rankd {

// Lists what has changed since the header was written, in the words of find_changes(). Fails if the
// header is damaged, or was written for other items.
Result<std::vector<std::string>> check_format_1_header(std::string_view header,
                                                       const v1::JobSpec& spec, const Items& items);

// Returns false for a line that is damaged.
bool enter_format_1_record(std::string_view line, TaskTable& tasks);

}  // namespace rankd
