// What a sweep tells its user: the progress, the summary, and the report.
#pragma once

#include <string>
#include <vector>

#include "lib/report/markup.h"
#include "lib/session/sweep/items.h"
#include "lib/session/sweep/task_folders.h"
#include "lib/session/sweep/task_table.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// Everything that the report of a finished sweep needs.
struct SweepOutcome {
  const Items& items;
  const TaskTable& tasks;
  v1::ExitPolicy policy;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  // The sweep's exit code, and the reason if it was stopped.
  v1::JobResult result;
  // Null without --task-dir.
  const TaskFolders* folders = nullptr;
};

// "not-run", "stopped", "failed" or "succeeded".
const char* state_of(const TaskRecord& record);
// "7 of 10 tasks succeeded, 2 failed, 1 did not finish".
std::string count_tasks(const TaskTable& tasks);

// "task 3 (water.inp)".
std::string name_task(uint32_t task, const Items& items);

// "120 of 1000 done, 8 running, 2 failed, about 0:03:20 left". The estimate is from the `ended`
// tasks of the last `elapsed_ns`.
std::string describe_progress(const TaskTable& tasks, size_t running, uint32_t ended,
                              int64_t elapsed_ns);

// Sentences that count the tasks and list the first `most` that failed. Empty if all succeeded.
std::vector<std::string> summarize_sweep(const Items& items, const TaskTable& tasks, size_t most);

// Writes the fields of a report's root.
void describe_sweep(Markup& out, const SweepOutcome& sweep);

}  // namespace rankd
