#include "lib/session/sweep/sweep_report.h"

#include "lib/base/core/text.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kLongestItemShown = 200;

void describe_row(Markup& out, const ParameterTable& table, uint32_t row) {
  out.begin_list("columns");
  for (size_t column = 0; const std::string& name : table.names()) {
    out.begin_object("column");
    out.text("name", name);
    out.text("value", table.value(row, column++));
    out.end();
  }
  out.end();
}

}  // namespace

std::string count_tasks(const TaskTable& tasks) {
  std::string text =
      fmt::format("{} of {} succeeded", tasks.succeeded(), counted(tasks.size(), "task"));
  if (tasks.failed() > 0) text += fmt::format(", {} failed", tasks.failed());
  if (const uint32_t left = tasks.size() - tasks.succeeded() - tasks.failed(); left > 0)
    text += fmt::format(", {} did not finish", left);
  return text;
}

std::string name_task(uint32_t task, const Items& items) {
  return fmt::format("task {} ({})", task, items[task].substr(0, kLongestItemShown));
}

const char* state_of(const TaskRecord& record) {
  if (record.attempts == 0) return "not-run";
  if (record.is_stopped) return "stopped";
  return record.has_failed() ? "failed" : "succeeded";
}

std::string describe_progress(const TaskTable& tasks, size_t running, uint32_t ended,
                              int64_t elapsed_ns) {
  const uint32_t done = tasks.succeeded() + tasks.failed();
  std::string text = fmt::format("{} of {} done, {} running, {} failed", done, tasks.size(),
                                 running, tasks.failed());
  if (ended == 0) return text;
  const double left_ns = static_cast<double>(elapsed_ns) / ended * (tasks.size() - done);
  return text + fmt::format(", about {} left",
                            name_duration(static_cast<int64_t>(std::min(left_ns, 1e18))));
}

std::vector<std::string> summarize_sweep(const Items& items, const TaskTable& tasks, size_t most) {
  if (tasks.succeeded() == tasks.size()) return {};
  std::vector<std::string> sentences{count_tasks(tasks)};
  const size_t shown = std::min<size_t>(most, tasks.failed());
  for (uint32_t task = 0; sentences.size() <= shown; ++task) {
    const TaskRecord record = tasks[task];
    if (!record.has_failed()) continue;
    sentences.push_back(
        fmt::format("failed: {}, with code {}{}", name_task(task, items), record.exit_code,
                    record.attempts > 1 ? " after " + counted(record.attempts, "attempt") : ""));
  }
  if (shown < tasks.failed())
    sentences.push_back(
        fmt::format("and {} more; --exit-report all lists them", tasks.failed() - shown));
  return sentences;
}

void describe_sweep(Markup& out, const SweepOutcome& sweep) {
  out.null("job");
  out.text("state", "ended");
  out.text("start_time", utc_time(sweep.start_ns, 6));
  out.text("end_time", utc_time(sweep.end_ns, 6));
  out.text("exit_policy", enum_word(v1::ExitPolicy_Name(sweep.policy), "EXIT_POLICY_"));
  out.number("exit_code", sweep.result.exit_code());
  if (const v1::StopReason reason = sweep.result.stop_reason(); reason != v1::STOP_REASON_NONE) {
    out.text("stop_reason", enum_word(v1::StopReason_Name(reason), "STOP_REASON_"));
    out.text("message", sweep.result.message());
  }
  // A job's report has these fields, and programs that read reports may rely on them.
  out.null("cause");
  for (const char* list : {"histogram", "ranks"}) {
    out.begin_list(list);
    out.end();
  }
  out.begin_list("tasks");
  for (uint32_t task = 0; task < sweep.tasks.size(); ++task) {
    const TaskRecord record = sweep.tasks[task];
    out.begin_object("task");
    out.number("task", task);
    out.text("item", sweep.items[task]);
    out.text("state", state_of(record));
    out.number("attempts", record.attempts);
    if (record.attempts == 0) {
      out.null("exit_code");
    } else {
      out.number("exit_code", record.exit_code);
      out.text("hosts", *record.hosts);
      out.text("start_time", utc_time(record.start_ns, 6));
      out.text("end_time", utc_time(record.end_ns, 6));
    }
    if (record.has_usage()) {
      out.decimal("cpu_seconds", static_cast<double>(record.cpu_ns) / 1e9);
      out.number("peak_memory_bytes", static_cast<int64_t>(record.peak_memory_bytes));
    }
    if (sweep.folders != nullptr) out.text("directory", sweep.folders->path_of(task));
    if (const ParameterTable* table = sweep.items.table()) describe_row(out, *table, task);
    out.end();
  }
  out.end();
}

}  // namespace rankd
