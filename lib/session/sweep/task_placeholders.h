// Finds and checks a sweep's placeholders before it starts, and replaces a table's for each task.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/session/sweep/items.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// The spec's arguments, variables and paths in which a task's placeholders are replaced.
std::vector<std::string*> texts_with_placeholders(v1::JobSpec& spec);

// Adds each NAME for which the text may have a placeholder %{NAME}.
void add_placeholder_names(std::string_view text, ColumnNames& names);

// Refuses any %{WORD} that is not the task's, and turns %%{WORD} into a literal one. If `file` is
// given, the text is that file's, and a failure names the line.
Result<> check_task_text(const Items& items, std::string& text, std::string_view file = {});

// Does the same for the spec's texts, in which --expand also allows a rank's placeholders. Of the
// programs' variables, only the `chosen` ones are checked.
Result<> check_task_placeholders(const Items& items, std::span<const std::string> chosen,
                                 v1::JobSpec& spec);

// Puts a row's values in the spec's texts. The task's hosts then need not know the row, so those of
// any release run the same command.
Result<> put_row_in_spec(const TaskValues& values, v1::JobSpec& spec);

}  // namespace rankd
