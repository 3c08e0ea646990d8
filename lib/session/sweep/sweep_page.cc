#include "lib/session/sweep/sweep_page.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "lib/base/core/text.h"
#include "lib/model/command/expansion.h"
#include "lib/report/html_parts.h"
#include "lib/report/html_report.h"
#include "lib/report/last_words.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"
#include "lib/session/sweep/sweep_timeline.h"

namespace rankd {
namespace {

constexpr size_t kMostRowsOfTasks = 1000;
constexpr size_t kLongestTasksListed = 20;
constexpr size_t kMostUnfinishedListed = 200;
constexpr size_t kLongestCell = 200;
constexpr size_t kLongestField = 2000;
// Of more failures than this, only the first of each kind is unfolded, and only so many of those.
constexpr size_t kFailuresUnfolded = 5;

std::string page_field(std::string_view label, std::string_view value) {
  return html_field(label, shortened(value, kLongestField));
}

std::string list_task_numbers(std::vector<uint32_t> tasks) {
  std::ranges::sort(tasks);
  using Number = Id<struct ListedTaskTag>;
  IdSet<Number> set;
  for (const uint32_t task : tasks) set.insert(Number(task));
  return short_list(set);
}

class SweepPage {
 public:
  SweepPage(const SweepCommand& command, const SweepOutcome& sweep, const AttemptLog& log)
      : command_(command), sweep_(sweep), log_(log), has_run_now_(sweep.tasks.size()) {
    for (const AttemptLog::Attempt& attempt : log.attempts()) has_run_now_[attempt.task] = true;
    for (uint32_t task = 0; task < sweep.tasks.size(); ++task) {
      if (!has_run_now_[task] && sweep.tasks[task].has_succeeded()) earlier_.push_back(task);
    }
  }

  std::string html(const TopologyLookup& topology_of) const {
    const std::string& name = command_.spec.name();
    return html_page(name.empty() ? "Sweep" : "Sweep: " + printable(name),
                     describe_run() +
                         html_section("Timeline", draw_attempts(sweep_, log_, topology_of)) +
                         html_section("Failures", describe_failures()) +
                         html_section("Attempts that failed and ran again", describe_retries()) +
                         html_section("Earlier runs", draw_earlier_tasks(sweep_, earlier_)) +
                         html_section("Tasks", list_tasks()));
  }

 private:
  std::string absolute(const std::string& path) const {
    return std::filesystem::path(command_.spec.directory()) / path;
  }

  std::string describe_run() const {
    const v1::JobSpec& spec = command_.spec;
    const std::string& logs = spec.streams().output_directory();
    std::string counts = count_tasks(sweep_.tasks);
    if (!earlier_.empty())
      counts += fmt::format("; {} succeeded in an earlier run", earlier_.size());
    const std::string& message = sweep_.result.message();
    return "<dl>" + html_commands(spec) + page_field("Sweep", quote_words(command_.options)) +
           page_field("Directory", spec.directory()) +
           page_field("Logs", logs.empty() ? "not kept; --output-dir DIR keeps them"
                                           : absolute(logs) + "/rank.N.out and rank.N.err") +
           page_field("Tasks", counts) + page_field("Started", utc_time(sweep_.start_ns, 3)) +
           page_field("Took", name_duration(sweep_.end_ns - sweep_.start_ns)) +
           page_field("Exit code", std::to_string(sweep_.result.exit_code())) + "</dl>\n" +
           (message.empty() ? "" : html_element("pre", shortened(message, kLongestField)));
  }

  std::string describe_account(const AttemptLog::Account& account, bool is_unfolded) const {
    const AttemptLog::Attempt& attempt = account.attempt;
    const bool counts_attempts = attempt.number > 0 || attempt.end == AttemptLog::End::kRetried;
    std::string page = is_unfolded ? "<details open>" : "<details>";
    page += html_element("summary",
                         printable(fmt::format(
                             "{}{}: exit code {} after {}", name_task(attempt.task, sweep_.items),
                             counts_attempts ? fmt::format(", attempt {}", attempt.number + 1) : "",
                             attempt.exit_code, name_duration(attempt.end_ns - attempt.start_ns))));
    page += "<dl>" + html_field("Cause", account.verdict) + html_field("Command", account.command);
    if (account.directory != command_.spec.directory())
      page += html_field("Directory", account.directory);
    page += html_field("Hosts", account.hosts);
    for (const std::string& path : account.logs)
      page += html_field(path.ends_with(".out") ? "Output" : "Errors", path);
    return page + "</dl>" +
           (account.words.empty() ? html_note("There are no last words from its stderr.")
                                  : html_element("pre", account.words)) +
           "</details>\n";
  }

  std::string list_kinds() const {
    std::vector<TableRow> rows{{"Count", "Exit code", "Last line of the first", "Tasks"}};
    std::vector<const AttemptLog::FailureKind*> kinds;
    for (const AttemptLog::FailureKind& kind : log_.kinds()) kinds.push_back(&kind);
    std::ranges::stable_sort(kinds, std::greater(), [](auto* kind) { return kind->tasks.size(); });
    auto others = static_cast<size_t>(
        std::ranges::count(log_.attempts(), AttemptLog::End::kFailed, &AttemptLog::Attempt::end));
    for (const AttemptLog::FailureKind* kind : kinds) {
      rows.push_back({std::to_string(kind->tasks.size()), std::to_string(kind->exit_code),
                      kind->last_line, list_task_numbers(kind->tasks)});
      others -= kind->tasks.size();
    }
    if (others > 0) rows.push_back({std::to_string(others), "", "(other kinds)", ""});
    return html_table(rows);
  }

  std::string describe_failures() const {
    std::vector<const AttemptLog::Account*> accounts;
    for (const AttemptLog::Account& account : log_.failures()) accounts.push_back(&account);
    std::ranges::sort(accounts, {}, [](auto* account) { return account->attempt.task; });
    std::string page = accounts.size() > kFailuresUnfolded ? list_kinds() : "";
    if (!accounts.empty() && accounts.size() < sweep_.tasks.failed()) {
      page += html_note(fmt::format(
          "Below are {} of the {} failures: the earliest, and the first of each kind above.",
          accounts.size(), sweep_.tasks.failed()));
    }
    for (size_t unfolded = 0; const AttemptLog::Account* account : accounts) {
      const bool stands_out = accounts.size() <= kFailuresUnfolded || account->is_first_of_its_kind;
      page += describe_account(*account, stands_out && ++unfolded <= kFailuresUnfolded);
    }
    return page;
  }

  std::string describe_retries() const {
    const auto count =
        std::ranges::count(log_.attempts(), AttemptLog::End::kRetried, &AttemptLog::Attempt::end);
    std::string page;
    if (std::cmp_greater(count, log_.retries().size()))
      page = html_note(fmt::format("These are the first {} of {}.", log_.retries().size(), count));
    for (const AttemptLog::Account& account : log_.retries())
      page += describe_account(account, false);
    return page;
  }

  std::string log_folder_of(uint32_t task) const {
    const v1::JobSpec spec = command_.spec_of_task(task);
    const std::string& written = spec.streams().output_directory();
    return expand(written, {.task = &spec.task()}, {}).value_or(written);
  }

  std::string tabulate_tasks(std::span<const uint32_t> tasks) const {
    const bool has_logs = !command_.spec.streams().output_directory().empty();
    std::vector<TableRow> rows{{"Task", "Item", "State", "Exit code", "Attempts", "Time", "Hosts"}};
    if (has_logs) rows[0].emplace_back("Logs");
    for (const uint32_t task : tasks) {
      const TaskRecord record = sweep_.tasks[task];
      TableRow& row = rows.emplace_back(TableRow{
          std::to_string(task), shortened(sweep_.items[task], kLongestCell), state_of(record)});
      if (record.attempts > 0) {
        if (!has_run_now_[task]) row.back() += " earlier";
        row.insert(row.end(), {std::to_string(record.exit_code), std::to_string(record.attempts),
                               name_duration(record.end_ns - record.start_ns),
                               shortened(*record.hosts, kLongestCell)});
        if (has_logs) row.push_back(shortened(log_folder_of(task), kLongestCell));
      }
      row.resize(rows[0].size());
    }
    return html_table(rows);
  }

  // A long sweep's list has only the tasks that are worth a look.
  std::string list_tasks() const {
    const TaskTable& table = sweep_.tasks;
    const auto all = std::views::iota(0U, table.size());
    if (table.size() == 0) return {};
    if (table.size() <= kMostRowsOfTasks)
      return tabulate_tasks(std::vector(all.begin(), all.end()));
    std::vector<uint32_t> unfinished;
    std::set<std::pair<int64_t, uint32_t>> longest;
    for (const uint32_t task : all) {
      const TaskRecord record = table[task];
      if (record.attempts == 0) continue;
      if (!record.has_succeeded() && unfinished.size() < kMostUnfinishedListed)
        unfinished.push_back(task);
      longest.emplace(record.start_ns - record.end_ns, task);
      if (longest.size() > kLongestTasksListed) longest.erase(std::prev(longest.end()));
    }
    std::string page = html_note("A report in JSON or CSV has every task.");
    if (const auto tasks = longest | std::views::values; !longest.empty()) {
      page += html_element("h3", "The longest") +
              tabulate_tasks(std::vector(tasks.begin(), tasks.end()));
    }
    if (unfinished.empty()) return page;
    return page +
           html_element("h3", unfinished.size() < kMostUnfinishedListed
                                  ? "Failed or stopped"
                                  : fmt::format("The first {} that failed or were stopped",
                                                unfinished.size())) +
           tabulate_tasks(unfinished);
  }

  const SweepCommand& command_;
  const SweepOutcome& sweep_;
  const AttemptLog& log_;
  std::vector<bool> has_run_now_;
  // The tasks that have succeeded in an earlier run.
  std::vector<uint32_t> earlier_;
};

}  // namespace

std::string html_of_sweep(const SweepCommand& command, const SweepOutcome& sweep,
                          const AttemptLog& log, const TopologyLookup& topology_of) {
  return SweepPage(command, sweep, log).html(topology_of);
}

}  // namespace rankd
