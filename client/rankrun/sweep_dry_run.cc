#include "client/rankrun/sweep_dry_run.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "client/rankrun/early_exit.h"
#include "lib/base/core/text.h"
#include "lib/report/report_file.h"
#include "lib/report/table.h"
#include "lib/report/wording.h"
#include "lib/session/sweep/csv_report.h"

namespace rankd {
namespace {

// The commands of a list's first items show the pattern. A table's rows, and the tasks that a
// journal has left, are each worth a look.
constexpr uint32_t kItemsShown = 5;
constexpr uint32_t kRowsShown = 100;
constexpr size_t kMostShapesCounted = 32;

std::string count_tasks_left(const Invocation& run, const PreparedSweep& sweep) {
  const uint32_t done = sweep.tasks.succeeded();
  std::string all = counted(sweep.items.size(), "task");
  if (done == 0) return all;
  return fmt::format("{} of {} left, as {} succeeded by {}", sweep.items.size() - done, all, done,
                     printable(run.sweep.journal));
}

std::string count_fitting_tasks(const Invocation& run, const PreparedSweep& sweep,
                                const ClusterOffer& idle) {
  const TaskRoom room(idle, run.spec, run.sweep.slots);
  std::set<uint32_t> shapes;
  std::set<uint32_t> counts;
  const size_t most_shapes = std::min<size_t>(sweep.sizes.shape_count(), kMostShapesCounted);
  for (uint32_t task = 0;
       shapes.size() < most_shapes && (task = sweep.next_left(task)) < sweep.items.size(); ++task) {
    if (shapes.insert(sweep.sizes.shape_of(task)).second)
      counts.insert(room.count_fitting(sweep.sized_spec(task)));
  }
  if (counts.empty()) return {};
  const uint32_t most = *counts.rbegin();
  std::string text = fmt::format("; {}{}{} fit at once",
                                 counts.size() > 1 ? fmt::format("{} to ", *counts.begin()) : "",
                                 most == kMostParallelTasks ? "at least " : "", most);
  if (run.sweep.max_parallel != 0 && run.sweep.max_parallel < most)
    text += fmt::format(", and --max-parallel allows {}", run.sweep.max_parallel);
  return text;
}

Result<std::string> list_tasks_left(const PreparedSweep& sweep, const TaskPlanner& plan) {
  const bool is_pattern = sweep.items.table() == nullptr && sweep.tasks.succeeded() == 0;
  const bool has_sizes = !sweep.sizes.patterns().empty();
  std::vector<TableRow> rows;
  const auto add_row = [&](std::string task, std::string item, std::string sizes,
                           std::string directory, std::string command) {
    TableRow& row = rows.emplace_back(TableRow{std::move(task)});
    if (!is_pattern) row.push_back(std::move(item));
    if (has_sizes) row.push_back(std::move(sizes));
    if (sweep.folders) row.push_back(std::move(directory));
    row.push_back(std::move(command));
  };
  add_row("TASK", "ITEM", "OPTIONS", "DIRECTORY", "COMMAND");
  std::map<uint32_t, v1::Plan> plans;
  for (uint32_t task = 0; rows.size() <= (is_pattern ? kItemsShown : kRowsShown) &&
                          (task = sweep.next_left(task)) < sweep.items.size();
       ++task) {
    const v1::JobSpec spec = RANKD_TRY(sweep.spec_of(task));
    const auto [shape, is_new] = plans.try_emplace(sweep.sizes.shape_of(task));
    if (is_new) shape->second = RANKD_TRY(plan(spec));
    const JobRecord job = JobRecord::dry_run(spec, shape->second);
    add_row(std::to_string(task), sweep.items[task],
            sweep.sizes.describe(sweep.items.values_of(task)),
            sweep.folders ? sweep.folders->path_of(task) : "",
            quote_words(RankArguments(job).of(job.status(Rank(0)))));
  }
  const size_t unlisted = sweep.items.size() - sweep.tasks.succeeded() - (rows.size() - 1);
  std::string text = rows.size() > 1 ? tabulate(std::move(rows)) : "";
  if (!is_pattern && unlisted > 0)
    text += fmt::format("and {} more; --report FILE.csv lists them all\n", unlisted);
  return text;
}

// A file that is there may have the only copy of an earlier run's figures.
Result<> write_new_csv_report(const Invocation& run, const PreparedSweep& sweep) {
  std::error_code error;
  if (const uintmax_t size = std::filesystem::file_size(run.reports.file, error);
      !error && size > 0) {
    say_now(fmt::format("{} exists, and a dry run leaves it as it is", run.reports.file));
    return {};
  }
  const SweepOutcome outcome{.items = sweep.items,
                             .tasks = sweep.tasks,
                             .policy = run.spec.ending().exit_policy(),
                             .folders = sweep.folders ? &*sweep.folders : nullptr};
  return write_report_file(run.reports.file,
                           {.table = std::bind_front(write_csv_report, std::cref(outcome))});
}

}  // namespace

Result<PlannedTask> show_sweep_dry_run(const Invocation& run, const PreparedSweep& sweep,
                                       const TaskPlanner& plan, const ClusterOffer& idle) {
  RANKD_TRY(check_tasks_fit(sweep, plan));
  const uint32_t first = sweep.next_left(0);
  const bool is_any_left = first < sweep.items.size();
  PlannedTask shown{.spec = run.spec};
  if (is_any_left) shown.spec = RANKD_TRY(sweep.spec_of(first));
  shown.plan = RANKD_TRY(plan(shown.spec));
  const std::string tasks = RANKD_TRY(list_tasks_left(sweep, plan));
  if (is_csv_report(run.reports.file)) RANKD_TRY(write_new_csv_report(run, sweep));
  write_all(run.reports.document ? STDERR_FILENO : STDOUT_FILENO,
            count_tasks_left(run, sweep) + count_fitting_tasks(run, sweep, idle) + "\n" + tasks);
  if (is_any_left && !run.reports.document) write_all(STDOUT_FILENO, "\nThe first task has ");
  return shown;
}

}  // namespace rankd
