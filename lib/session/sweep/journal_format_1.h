// Reads a journal of format 1, which knows its tasks by position, and of their work only the
// command line and the directory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/session/sweep/items.h"
#include "lib/session/sweep/task_table.h"

namespace rankd {

// What has changed since the header was written, as find_changes() words it. Fails for a header
// that is damaged or is of other items.
Result<std::vector<std::string>> check_format_1_header(std::string_view header,
                                                       const v1::JobSpec& spec, const Items& items);

// Returns false for a line that is damaged.
bool enter_format_1_record(std::string_view line, TaskTable& tasks);

}  // namespace rankd
