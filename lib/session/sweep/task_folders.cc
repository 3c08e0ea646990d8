#include "lib/session/sweep/task_folders.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/session/sweep/folder_patterns.h"
#include "lib/session/sweep/journal_lines.h"
#include "lib/session/sweep/program_sums.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

namespace fs = std::filesystem;

// The line "made|found TEMPLATE_SUM KEY SUM", in a file of the folder that it describes.
struct TaskFolders::Stamp {
  static constexpr std::string_view kName = ".rankrun-task";
  static constexpr std::string_view kNoTemplate = "-";

  static std::optional<Stamp> read(const fs::path& folder) {
    const std::string line = read_file(folder / kName).value_or("");
    const std::vector<std::string_view> fields = open_line(trim(line));
    if (fields.size() != 3) return std::nullopt;
    return Stamp{fields[0] == "made", std::string(fields[1]), std::string(fields[2])};
  }

  Result<> write(const fs::path& folder) const {
    return replace_file(folder / kName,
                        seal_line(fmt::format("{} {} {}", is_made ? "made" : "found", sum, key)),
                        0666);
  }

  bool has_template() const { return sum != kNoTemplate; }

  // rankrun has made the folder. One that it has found may hold inputs that the user put there.
  bool is_made = false;
  std::string sum;
  std::string key;
};

Result<TaskFolders> TaskFolders::make(std::string pattern, std::optional<TaskTemplate> files,
                                      const Items& items, bool has_journal) {
  TaskFolders folders(std::move(pattern), std::move(files), items);
  folders.writes_stamps_ = folders.files_ || (has_journal && items.table() != nullptr);
  RANKD_TRY(folders.check());
  return folders;
}

Result<> TaskFolders::check() const {
  const fs::path own = resolve_links(".");
  const fs::path common = resolve_links(common_folder(pattern_));
  // Each path ends in a slash, so a folder sorts right before those inside it.
  std::vector<std::pair<std::string, uint32_t>> folders;
  for (uint32_t task = 0; task < items_.size(); ++task) {
    RANKD_TRY(check_stays_inside(pattern_, items_, task, "folder of --task-dir"));
    const fs::path folder = resolve_links(path_of(task));
    const auto refuse = [&](std::string_view why) {
      return fail("the folder \"{:.200}\" of {} {}", path_of(task), name_task(task, items_), why);
    };
    if (is_within(own, folder) || is_within(common, folder))
      return refuse("would not be its own; give each task a name");
    if (files_ && (is_within(folder, files_->root()) || is_within(files_->root(), folder)))
      return refuse("overlaps the template; keep the two apart");
    std::error_code error;
    const fs::file_status status = fs::status(folder, error);
    if (error && error != std::errc::no_such_file_or_directory)
      return refuse("cannot be made: " + error.message());
    if (fs::exists(status) && !fs::is_directory(status)) return refuse("is a file");
    folders.emplace_back(folder / "", task);
  }
  std::ranges::sort(folders);
  const auto outer = std::ranges::adjacent_find(
      folders, [](const auto& one, const auto& next) { return next.first.starts_with(one.first); });
  if (outer == folders.end()) return {};
  return refuse_shared(outer[0].second, outer[1].second);
}

Failure TaskFolders::refuse_shared(uint32_t task, uint32_t other) const {
  return fail(
      "{} and {} would share the folder {:.200}; give each a folder of its own, as with {}{}",
      name_task(task, items_), name_task(other, items_), path_of(task), common_folder(pattern_),
      items_.number_placeholder());
}

bool TaskFolders::has_program(uint32_t task, const std::string& path) const {
  return (files_ && files_->has_program(path)) ||
         is_executable_file(resolve_links(fs::path(path_of(task)) / path));
}

bool TaskFolders::depend_on_task_number() const {
  return uses_task_number(pattern_, items_) || (files_ && files_->gives_task_number(items_));
}

bool TaskFolders::is_of_other_item(uint32_t task) const {
  const std::optional<Stamp> stamp = writes_stamps_ ? Stamp::read(path_of(task)) : std::nullopt;
  return stamp && is_of_other_item(task, *stamp);
}

// A study may have several steps, each a sweep of its own in the same folders. So a step without a
// template is compared only with a row that has its columns, and never with a template's stamp.
bool TaskFolders::is_of_other_item(uint32_t task, const Stamp& stamp) const {
  const bool is_comparable = stamp.has_template()
                                 ? files_.has_value()
                                 : items_.table() != nullptr && !index_.is_partial(stamp.key);
  return is_comparable && !index_.has_key(task, stamp.key);
}

// Two names can turn out to be one folder only once it exists, as on a file system that ignores
// case.
Result<> TaskFolders::check_is_no_other_tasks(uint32_t task, const Stamp& stamp) {
  const std::optional<uint32_t> owner = index_.find(stamp.key, 0);
  std::error_code error;
  if (!owner || *owner == task || !fs::equivalent(path_of(*owner), path_of(task), error)) return {};
  return refuse_shared(*owner, task);
}

Result<std::string> TaskFolders::prepare(uint32_t task) {
  using enum TaskTemplate::Existing;
  const fs::path folder = resolve_links(path_of(task));
  std::string notice;
  if (!writes_stamps_) {
    RANKD_TRY(make_directories(folder));
    return notice;
  }
  const TaskValues values = items_.values_of(task);
  Stamp stamp{.sum = files_ ? files_->sum_for(values) : std::string(Stamp::kNoTemplate),
              .key = index_.key_of(task)};
  const std::optional<Stamp> old = Stamp::read(folder);
  if (old) RANKD_TRY(check_is_no_other_tasks(task, *old));
  if (old && old->has_template() && !files_) return notice;
  if (old && old->sum == stamp.sum && !is_of_other_item(task, *old)) {
    if (files_) RANKD_TRY(files_->fill(folder, values, kKeep));
    // The old stamp would go on matching, whatever the values of the row's new columns become.
    stamp.is_made = old->is_made;
    if (index_.is_partial(old->key)) RANKD_TRY(stamp.write(folder));
    return notice;
  }
  if (old && old->is_made && (old->has_template() || is_of_other_item(task, *old))) {
    const std::string backup = RANKD_TRY(set_aside_numbered(folder));
    notice = fmt::format("its folder was {}, and is now {}",
                         old->has_template() ? "filled for other values or another template"
                                             : "made for other values",
                         backup);
  }
  std::error_code error;
  stamp.is_made = !fs::exists(folder, error);
  RANKD_TRY(make_directories(folder));
  // If rankrun is killed in between, the next run adds the files that a new folder still lacks.
  if (stamp.is_made) RANKD_TRY(stamp.write(folder));
  std::vector<std::string> backups;
  if (files_) backups = RANKD_TRY(files_->fill(folder, values, kSetAside));
  // A folder that tasks can only read holds no results.
  if (!stamp.is_made && access(folder.c_str(), W_OK) == 0) RANKD_TRY(stamp.write(folder));
  if (backups.empty()) return notice;
  return fmt::format("renamed {} that differed from the template, as to {}",
                     counted(backups.size(), "file"), backups.front());
}

}  // namespace rankd
