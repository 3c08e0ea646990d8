#include "lib/session/run/prepared_sweep.h"

#include <algorithm>
#include <filesystem>

#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/session/sweep/folder_patterns.h"
#include "lib/session/sweep/task_placeholders.h"

namespace rankd {
namespace {

// The files that rankrun itself reads or writes for the sweep. Some may be empty.
std::vector<std::string> list_own_paths(const Invocation& run) {
  return {run.sweep.journal,    run.sweep.item_file,
          run.sweep.table_file, run.reports.file,
          run.pid_file,         common_folder(run.spec.streams().output_directory())};
}

Result<> check_report_is_no_input(const Invocation& run) {
  if (run.reports.file.empty()) return {};
  for (const std::string& input : {run.sweep.table_file, run.sweep.item_file, run.sweep.journal}) {
    if (!input.empty() && resolve_links(input) == resolve_links(run.reports.file))
      return fail("--report would overwrite {}; name another file", input);
  }
  return {};
}

Result<TextFile> read_file_or_input(const std::string& path) {
  return path == "-" ? TextFile::read_standard_input() : TextFile::read(path);
}

Result<Items> read_table(Invocation& run, std::optional<TaskTemplate>& files) {
  ColumnNames used;
  for (const std::string* text : texts_with_placeholders(run.spec))
    add_placeholder_names(*text, used);
  add_placeholder_names(run.sweep.task_directory, used);
  if (files) {
    for (const auto& [name, text] : files->texts()) add_placeholder_names(*text, used);
  }
  // A time limit is no part of a task's work, so its column may change without a new run.
  ColumnNames wanted;
  for (const SizePattern& size : run.sweep.sizes)
    add_placeholder_names(size.text, size.kind == SizePattern::Kind::kTimeout ? wanted : used);
  wanted.insert(used.begin(), used.end());
  // These are placeholders without being columns, so a cell with such a text need not be a name.
  std::erase_if(wanted, [&](const std::string& name) {
    return name == "item" || name == "task" ||
           (run.spec.expand() && check_placeholders("%{" + name + "}", {.braces = true}));
  });
  const TextFile file = RANKD_TRY(read_file_or_input(run.sweep.table_file));
  return Items::of_table(RANKD_TRY(ParameterTable::read(file, wanted)), used);
}

Result<Items> read_items(Invocation& run, std::optional<TaskTemplate>& files) {
  if (!run.sweep.table_file.empty()) return read_table(run, files);
  if (!run.sweep.array.empty()) return within("--array", Items::of_array(run.sweep.array));
  return Items::of_lines(RANKD_TRY(read_file_or_input(run.sweep.item_file)));
}

Result<> check_all_placeholders(const Items& items, Invocation& run,
                                std::optional<TaskTemplate>& files) {
  RANKD_TRY(check_task_placeholders(items, run.chosen_variables, run.spec));
  for (SizePattern& size : run.sweep.sizes)
    RANKD_TRY(within(size.spelling, check_task_text(items, size.text)));
  RANKD_TRY(within("--task-dir", check_task_text(items, run.sweep.task_directory)));
  if (!files) return {};
  for (const auto& [name, text] : files->texts()) RANKD_TRY(check_task_text(items, *text, name));
  return {};
}

}  // namespace

Result<std::unique_ptr<PreparedSweep>> PreparedSweep::prepare(Invocation& run) {
  RANKD_TRY(check_report_is_no_input(run));
  std::optional<TaskTemplate> files;
  if (const std::string& folder = run.sweep.template_folder; !folder.empty())
    files = RANKD_TRY(within("--template", TaskTemplate::read(folder, list_own_paths(run))));
  auto sweep = std::make_unique<PreparedSweep>(run.spec, RANKD_TRY(read_items(run, files)));
  const Items& items = sweep->items;

  std::string& output = *run.spec.mutable_streams()->mutable_output_directory();
  give_each_task_a_folder(items, output);
  RANKD_TRY(check_all_placeholders(items, run, files));
  RANKD_TRY(check_output_folders(output, items));
  sweep->sizes = RANKD_TRY(TaskSizes::read(run.sweep.sizes, items, run.spec.ending()));
  if (std::string& pattern = run.sweep.task_directory; !pattern.empty()) {
    give_each_task_a_folder(items, pattern);
    sweep->folders.emplace(
        RANKD_TRY(TaskFolders::make(pattern, std::move(files), items, !run.sweep.journal.empty())));
  }
  // Only a value beside a rank's placeholder can keep a task from having a spec.
  for (uint32_t task = 0; items.table() != nullptr && run.spec.expand() && task < items.size();
       ++task)
    RANKD_TRY(within(items.locate(task), sweep->spec_of(task)));
  if (!run.sweep.journal.empty()) RANKD_TRY(sweep->open_journal(run));
  return sweep;
}

Result<> PreparedSweep::open_journal(const Invocation& run) {
  SweepJournal::Sweep sweep{.spec = spec_,
                            .items = items,
                            .work = sum_work({.spec = spec_,
                                              .variables = run.chosen_variables,
                                              .preloaded = run.preload_files,
                                              .own_paths = list_own_paths(run),
                                              .sizes = sizes.patterns(),
                                              .folders = folders ? &*folders : nullptr}),
                            .accepts_changes = run.sweep.accepts_changes,
                            .is_read_only = run.is_dry_run(),
                            .folders = folders ? &*folders : nullptr};
  journal = RANKD_TRY(SweepJournal::open(run.sweep.journal, std::move(sweep), tasks));
  return {};
}

v1::JobSpec PreparedSweep::sized_spec(uint32_t task) const {
  v1::JobSpec spec = spec_;
  if (!sizes.patterns().empty()) sizes.apply(items.values_of(task), spec);
  if (spec.placement().if_busy() == v1::IF_BUSY_DEFAULT)
    spec.mutable_placement()->set_if_busy(v1::IF_BUSY_WAIT);
  return spec;
}

Result<v1::JobSpec> PreparedSweep::spec_of(uint32_t task) const {
  v1::JobSpec spec = sized_spec(task);
  const TaskValues values = items.values_of(task);
  *spec.mutable_task() = values.task;
  if (items.table() != nullptr) RANKD_TRY(put_row_in_spec(values, spec));
  if (folders) move_into_folder(task, spec);
  // A failed task must still be retried and listed, even if the sweep's exit code ignores failures.
  if (spec.ending().exit_policy() == v1::EXIT_POLICY_IGNORE)
    spec.mutable_ending()->clear_exit_policy();
  return spec;
}

// A program such as ./solver is the task's own if its folder has one, and otherwise the caller's.
void PreparedSweep::move_into_folder(uint32_t task, v1::JobSpec& spec) const {
  const Placeholders kinds{.braces = spec.expand(), .task = &spec.task()};
  const auto find_program = [&](auto& words, const auto& variables) {
    if (words.empty() || words[0].starts_with('/')) return;
    Environment environment;
    environment.put_all(spec.environment());
    environment.put_all(variables);
    const std::string name = expand(words[0], {.task = kinds.task}, {}).value_or("");
    for (const std::string& path : program_paths(name, environment.get("PATH").value_or(""))) {
      if (path.starts_with('/') ? is_executable_file(path) : folders->has_program(task, path))
        return;
      if (path.starts_with('/') || !is_executable_file(path)) continue;
      words[0] = escape_placeholders(
          (std::filesystem::path(spec.directory()) / path.substr(path.starts_with("./") ? 2 : 0))
              .native(),
          kinds);
      return;
    }
  };
  for (v1::App& app : *spec.mutable_apps()) {
    app.set_directory(escape_placeholders(folders->path_of(task), kinds));
    if (!spec.preload().programs()) find_program(*app.mutable_argv(), app.environment());
  }
  for (v1::RankOverride& change : *spec.mutable_overrides()) {
    if (!spec.preload().programs()) find_program(*change.mutable_argv(), change.environment());
    find_program(*change.mutable_wrapper(), change.environment());
  }
}

uint32_t PreparedSweep::next_left(uint32_t task) const {
  while (task < tasks.size() && tasks[task].has_succeeded()) ++task;
  return task;
}

}  // namespace rankd
