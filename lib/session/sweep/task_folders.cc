#include "lib/session/sweep/task_folders.h"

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
namespace {

namespace fs = std::filesystem;

// The line "made|found TEMPLATE_SUM KEY SUM", in a file of the folder that it describes.
struct FolderStamp {
  static constexpr std::string_view kName = ".rankrun-task";

  static std::optional<FolderStamp> read(const fs::path& folder) {
    const std::string line = read_file(folder / kName).value_or("");
    const std::vector<std::string_view> fields = open_line(trim(line));
    if (fields.size() != 3) return std::nullopt;
    return FolderStamp{fields[0] == "made", std::string(fields[1]), std::string(fields[2])};
  }

  Result<> write(const fs::path& folder) const {
    return replace_file(folder / kName,
                        seal_line(fmt::format("{} {} {}", is_made ? "made" : "found", sum, key)),
                        0666);
  }

  // rankrun has made the folder. One that it has found may hold inputs that the user put there.
  bool is_made = false;
  std::string sum;
  std::string key;
};

}  // namespace

Result<TaskFolders> TaskFolders::make(std::string pattern, std::optional<TaskTemplate> files,
                                      const Items& items) {
  TaskFolders folders(std::move(pattern), std::move(files), items);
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
  return fail(
      "{} and {} would share the folder {:.200}; give each a folder of its own, as with {}{}",
      name_task(outer[0].second, items_), name_task(outer[1].second, items_),
      path_of(outer->second), common_folder(pattern_), items_.number_placeholder());
}

bool TaskFolders::has_program(uint32_t task, const std::string& path) const {
  return (files_ && files_->has_program(path)) ||
         is_executable_file(resolve_links(fs::path(path_of(task)) / path));
}

bool TaskFolders::depend_on_task_number() const {
  return uses_task_number(pattern_, items_) || (files_ && files_->gives_task_number(items_));
}

bool TaskFolders::is_of_other_item(uint32_t task) const {
  const std::optional<FolderStamp> stamp = files_ ? FolderStamp::read(path_of(task)) : std::nullopt;
  return stamp && !index_.has_key(task, stamp->key);
}

Result<std::string> TaskFolders::prepare(uint32_t task) const {
  using enum TaskTemplate::Existing;
  const fs::path folder = resolve_links(path_of(task));
  std::string notice;
  if (!files_) {
    RANKD_TRY(make_directories(folder));
    return notice;
  }
  const TaskValues values = items_.values_of(task);
  FolderStamp stamp{.sum = files_->sum_for(values), .key = index_.key_of(task)};
  const std::optional<FolderStamp> old = FolderStamp::read(folder);
  if (old && old->sum == stamp.sum && index_.has_key(task, old->key)) {
    RANKD_TRY(files_->fill(folder, values, kKeep));
    return notice;
  }
  if (old && old->is_made) {
    const std::string backup = RANKD_TRY(set_aside_numbered(folder));
    notice = "its folder was filled for other values or another template, and is now " + backup;
  }
  std::error_code error;
  stamp.is_made = !fs::exists(folder, error);
  RANKD_TRY(make_directories(folder));
  // If rankrun is killed in between, the next run adds the files that a new folder still lacks.
  if (stamp.is_made) RANKD_TRY(stamp.write(folder));
  const std::vector<std::string> backups = RANKD_TRY(files_->fill(folder, values, kSetAside));
  if (!stamp.is_made) RANKD_TRY(stamp.write(folder));
  if (backups.empty()) return notice;
  return fmt::format("renamed {} that differed from the template, as to {}",
                     counted(backups.size(), "file"), backups.front());
}

}  // namespace rankd
