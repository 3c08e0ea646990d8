#include "lib/session/run/sweep_ending.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/report_file.h"
#include "lib/report/stack_text.h"
#include "lib/session/sweep/csv_report.h"
#include "lib/session/sweep/task_verdict.h"

namespace rankd {
namespace {

constexpr size_t kMostFailuresListed = 20;

}  // namespace

std::string describe_attempt_end(const Invocation& run, const Items& items,
                                 const JobAttempt& attempt, const v1::JobResult& result,
                                 std::string_view what_next) {
  const JobRecord& job = attempt.record();
  const std::string prefix = attempt.notices().prefix();
  std::string text = describe_crashes(job, prefix) + attempt.notices().describe_usage();
  const std::string why = explain_verdict(job, result);
  if (!why.empty() && run.exit_report != ExitReport::kNone)
    text += message_line(
        "rankrun", fmt::format("{}: {}{}", name_task(attempt.plan().spec.task().index(), items),
                               why, what_next));
  if (job.result())
    write_output_losses(*job.result(), prefix, [&](std::string_view lines) { text += lines; });
  // A task whose output is shown has just had its say.
  if (!job.spec().streams().output_directory().empty()) text += attempt.describe_last_words();
  return text;
}

std::string end_sweep(const SweepEnding& ending, SweepOutcome& outcome) {
  const Invocation& run = ending.run;
  const TaskTable& tasks = outcome.tasks;
  v1::JobResult& result = outcome.result;
  if (result.exit_code() == 0) result.set_exit_code(tasks.exit_code(outcome.policy));
  std::string text;
  const auto say = [&](const std::string& sentence) { text += message_line("rankrun", sentence); };
  const auto check = [&](const Result<>& done) {
    if (done) return;
    say(done.error().message);
    result.set_exit_code(kExitRuntime);
  };
  if (!result.message().empty()) say(result.message());
  if (run.exit_report != ExitReport::kNone && ending.has_begun) {
    const size_t most = run.exit_report == ExitReport::kAll ? SIZE_MAX : kMostFailuresListed;
    std::ranges::for_each(summarize_sweep(outcome.items, tasks, most), say);
    if (ending.journal != nullptr && tasks.succeeded() < tasks.size()) {
      say("to resume, run the same command again; it skips the tasks that have succeeded");
    } else if (tasks.succeeded() + tasks.failed() < tasks.size()) {
      say("only a sweep with --journal FILE can resume where it stopped");
    }
  }
  if (ending.journal != nullptr) check(ending.journal->sync());
  // A CSV report has no place for a refusal, and the old one may have the only copy of its figures.
  const bool ended_early = !ending.has_started_a_task && result.exit_code() != 0;
  if (run.reports.file.empty() || (ended_early && is_csv_report(run.reports.file))) return text;
  const auto describe = [&](Markup& out) { describe_sweep(out, outcome); };
  check(write_report_file(
      run.reports.file, {.page = ending.page,
                         .document = [&](DocumentWriter& writer) { writer.finish_with(describe); },
                         .table = std::bind_front(write_csv_report, std::cref(outcome))}));
  return text;
}

}  // namespace rankd
