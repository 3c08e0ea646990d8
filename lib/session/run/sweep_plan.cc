#include "lib/session/run/sweep_plan.h"

#include <algorithm>

#include "lib/model/job/claims.h"
#include "lib/report/table.h"
#include "lib/report/wording.h"
#include "lib/session/sweep/task_placeholders.h"

namespace rankd {
namespace {

constexpr uint32_t kTasksShown = 5;

Result<Items> read_listed_items(const SweepRequest& sweep) {
  if (!sweep.array.empty()) return within("--array", Items::of_array(sweep.array));
  return Items::of_lines(RANKD_TRY(sweep.item_file == "-" ? TextFile::read_standard_input()
                                                          : TextFile::read(sweep.item_file)));
}

}  // namespace

Result<Items> read_items(const Invocation& run) {
  Items items = RANKD_TRY(read_listed_items(run.sweep));
  RANKD_TRY(check_output_folders(run.spec, items));
  return items;
}

Result<std::unique_ptr<SweepJournal>> open_journal(const Invocation& run, const Items& items,
                                                   TaskTable& tasks) {
  WorkSums work = sum_work({.spec = run.spec,
                            .variables = run.chosen_variables,
                            .preloaded = run.preload_files,
                            .own_paths = {run.sweep.journal, run.sweep.item_file, run.reports.file,
                                          run.pid_file, common_output_folder(run.spec)}});
  return SweepJournal::open(run.sweep.journal,
                            {run.spec, items, std::move(work), run.sweep.accepts_changes}, tasks);
}

v1::JobSpec spec_of_task(v1::JobSpec spec, const Items& items, uint32_t task) {
  spec.mutable_task()->set_index(task);
  spec.mutable_task()->set_item(items[task]);
  // A failed task must still be retried and listed, even if the sweep's exit code ignores failures.
  if (spec.ending().exit_policy() == v1::EXIT_POLICY_IGNORE)
    spec.mutable_ending()->clear_exit_policy();
  if (spec.placement().if_busy() == v1::IF_BUSY_DEFAULT)
    spec.mutable_placement()->set_if_busy(v1::IF_BUSY_WAIT);
  return spec;
}

uint32_t count_fitting_tasks(v1::JobSpec spec, ClusterOffer offer) {
  spec.mutable_placement()->set_if_busy(v1::IF_BUSY_FAIL);
  for (NodeOffer& node : offer.nodes) node.holdings = {{"its other tasks"}};
  uint32_t count = 0;
  for (; count < kMostParallelTasks; ++count) {
    const Result<v1::Plan> plan = plan_job(spec, offer);
    if (!plan) break;
    for (const v1::NodePlan& node_plan : plan->nodes()) {
      Holding& held =
          std::ranges::find(offer.nodes, node_plan.host(), &NodeOffer::name)->holdings[0];
      const Resources more = read_held_resources(node_plan).value_or(Resources());
      held.cpus |= more.cpus;
      held.gpus |= more.gpus;
      held.gpu_seats += GpuSeats::of(node_plan);
    }
  }
  return std::max(count, 1U);
}

std::string describe_sweep_plan(const Invocation& run, const Items& items, const v1::Plan& plan,
                                uint32_t fitting) {
  std::string text = fmt::format("{}; {}{} fit at once", counted(items.size(), "task"),
                                 fitting == kMostParallelTasks ? "at least " : "", fitting);
  if (run.sweep.max_parallel != 0 && run.sweep.max_parallel < fitting)
    text += fmt::format(", and --max-parallel allows {}", run.sweep.max_parallel);
  std::vector<TableRow> rows{{"TASK", "COMMAND"}};
  for (uint32_t task = 0; task < std::min(items.size(), kTasksShown); ++task) {
    const JobRecord job = JobRecord::dry_run(spec_of_task(run.spec, items, task), plan);
    rows.push_back({std::to_string(task), quote_words(RankArguments(job).of(job.status(Rank(0))))});
  }
  return text + "\n" + tabulate(std::move(rows));
}

}  // namespace rankd
