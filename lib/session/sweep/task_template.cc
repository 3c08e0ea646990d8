#include "lib/session/sweep/task_template.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/core/checksum.h"
#include "lib/base/os/files.h"
#include "lib/session/sweep/folder_patterns.h"
#include "lib/session/sweep/journal_lines.h"
#include "lib/session/sweep/program_sums.h"

namespace rankd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostTemplateFiles = 100'000;
// rankrun's own files in a task's folder have names that start with this.
constexpr std::string_view kOwnFilePrefix = ".rankrun-";

bool is_executable_mode(fs::perms mode) {
  return (mode & fs::perms::owner_exec) != fs::perms::none;
}

}  // namespace

Result<std::string> set_aside_numbered(const fs::path& path) {
  std::error_code error;
  std::string backup;
  for (int number = 1; backup.empty() || fs::exists(fs::symlink_status(backup, error)); ++number)
    backup = fmt::format("{}.~{}~", path.native(), number);
  if (rename(path.c_str(), backup.c_str()) != 0)
    return fail_errno("cannot rename {}", path.native());
  return backup;
}

Result<TaskTemplate> TaskTemplate::read(const std::string& folder,
                                        const std::vector<std::string>& left_out) {
  TaskTemplate made;
  std::error_code error;
  made.written_ = folder;
  made.root_ = fs::canonical(folder, error);
  if (error) return fail("cannot read {}: {}", folder, error.message());
  std::vector<fs::path> own;
  for (const std::string& path : left_out) {
    if (!path.empty()) own.push_back(resolve_links(path));
  }
  RANKD_TRY(made.add_folder("", own));
  RANKD_TRY(made.add_names_without_suffix());
  return made;
}

Result<> TaskTemplate::add_folder(const fs::path& name, const std::vector<fs::path>& left_out) {
  std::error_code error;
  for (fs::directory_iterator file(root_ / name, error); file != fs::directory_iterator();
       file.increment(error)) {
    if (file->path().filename().native().starts_with(kOwnFilePrefix) ||
        std::ranges::count(left_out, file->path()) > 0) {
      continue;
    }
    if (entries_.size() == kMostTemplateFiles)
      return fail("a template has at most {} files and folders", kMostTemplateFiles);
    const fs::path own_name = name / file->path().filename();
    const Entry& entry = entries_[own_name] = RANKD_TRY(read_entry(own_name));
    if (entry.kind == Entry::Kind::kFolder) RANKD_TRY(add_folder(own_name, left_out));
  }
  if (error) return fail("cannot read {}: {}", (written_ / name).native(), error.message());
  return {};
}

Result<TaskTemplate::Entry> TaskTemplate::read_entry(const fs::path& name) {
  using enum Entry::Kind;
  const fs::path path = written_ / name;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const fs::perms mode = status.permissions() & fs::perms::all;
  const bool is_text = name.extension() == ".in" && fs::is_regular_file(status);
  if (!is_text && fs::is_symlink(path, error)) {
    fs::path target = fs::read_symlink(path, error);
    // A link that leaves the template must still reach the same file from a task's folder.
    if (target.is_relative() && *(name.parent_path() / target).lexically_normal().begin() == "..")
      target = resolve_links(root_ / name.parent_path() / target.parent_path()) / target.filename();
    return Entry{kLink, fs::perms::none, target, sum_in_hex(target.native())};
  }
  if (fs::is_directory(status)) return Entry{kFolder, mode | fs::perms::owner_all};
  if (!fs::is_regular_file(status)) return fail("{} is not a regular file", path.native());
  if (access(path.c_str(), R_OK) != 0) return fail_errno("cannot read {}", path.native());
  const ContentSum content = sum_content(path);
  names_task_variable_ |= content.uses_task_number;
  if (!is_text) return Entry{kFile, mode, "", content.sum};
  std::string text = RANKD_TRY(read_file(path));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return fail("{} is UTF-16, which hides its placeholders; save it as UTF-8", path.native());
  return Entry{kText, mode, std::move(text), content.sum};
}

// Some programs read a file whose own name ends in ".in", and others one with a fixed name, such as
// controlDict. So a task gets both.
Result<> TaskTemplate::add_names_without_suffix() {
  std::map<fs::path, Entry> twins;
  for (const auto& [name, entry] : entries_) {
    if (entry.kind != Entry::Kind::kText) continue;
    const fs::path plain = fs::path(name).replace_extension();
    if (plain.filename() == "." || plain.filename() == "..") continue;
    const auto other = entries_.find(plain);
    if (other == entries_.end()) {
      twins.emplace(plain, entry).first->second.is_twin = true;
      continue;
    }
    // A program beside its input, such as solver and solver.in, is no stale copy of that input.
    const bool is_unrelated = other->second.kind == Entry::Kind::kFolder ||
                              (has_program(plain) && !is_executable_mode(entry.mode));
    if (!is_unrelated && entry.content.contains("%{")) {
      return fail("both {} and {} would become the task's {}; remove or rename one of them",
                  (written_ / name).native(), (written_ / plain).native(), plain.native());
    }
  }
  entries_.merge(twins);
  return {};
}

std::vector<std::pair<std::string, std::string*>> TaskTemplate::texts() {
  std::vector<std::pair<std::string, std::string*>> texts;
  for (auto& [name, entry] : entries_) {
    if (entry.kind != Entry::Kind::kText) continue;
    texts.emplace_back((written_ / name).native() + (entry.is_twin ? ".in" : ""), &entry.content);
  }
  return texts;
}

std::map<std::string, std::string> TaskTemplate::sums() const {
  std::map<std::string, std::string> sums;
  for (const auto& [name, entry] : entries_) {
    if (!entry.is_twin)
      sums[name] = fmt::format("{} {}", is_executable_mode(entry.mode), entry.sum);
  }
  return sums;
}

bool TaskTemplate::gives_task_number(const Items& items) const {
  return names_task_variable_ || std::ranges::any_of(entries_, [&](const auto& entry) {
           return uses_task_number(entry.second.content, items);
         });
}

bool TaskTemplate::has_program(const fs::path& name) const {
  const fs::path plain = name.lexically_normal();
  if (plain.empty() || *plain.begin() == "..") return false;
  if (const auto entry = entries_.find(plain);
      entry != entries_.end() && entry->second.kind == Entry::Kind::kText) {
    return is_executable_mode(entry->second.mode);
  }
  return is_executable_file(root_ / plain);
}

std::string TaskTemplate::sum_for(const TaskValues& values) const {
  Checksum sum;
  for (const auto& [name, entry] : entries_) {
    sum.add(fmt::format(
        "{} {} {}\n", as_field(name.native()), is_executable_mode(entry.mode),
        entry.kind == Entry::Kind::kText ? sum_in_hex(values.fill(entry.content)) : entry.sum));
  }
  return in_hex(sum.bytes());
}

Result<std::vector<std::string>> TaskTemplate::fill(const fs::path& folder,
                                                    const TaskValues& values,
                                                    Existing existing) const {
  using enum Entry::Kind;
  // The name of a folder in whose place the task has put something else, such as a link.
  fs::path replaced;
  std::vector<std::string> backups;
  for (const auto& [name, entry] : entries_) {
    if (!replaced.empty() && is_within(name, replaced)) continue;
    const fs::path target = folder / name;
    const std::string text = entry.kind == kText ? values.fill(entry.content) : "";
    std::error_code error;
    if (const fs::file_status old = fs::symlink_status(target, error); fs::exists(old)) {
      if (entry.kind == kFolder && fs::is_directory(old)) continue;
      if (existing == Existing::kKeep) {
        replaced = name;
        continue;
      }
      const bool is_same =
          entry.kind == kLink
              ? fs::read_symlink(target, error) == entry.content
              : fs::is_regular_file(old) &&
                    is_executable_mode(old.permissions()) == is_executable_mode(entry.mode) &&
                    sum_content(target).sum == (entry.kind == kText ? sum_in_hex(text) : entry.sum);
      if (is_same) continue;
      backups.push_back(RANKD_TRY(set_aside_numbered(target)));
    }
    RANKD_TRY(write_entry(name, entry, text, target));
  }
  return backups;
}

Result<> TaskTemplate::write_entry(const fs::path& name, const Entry& entry,
                                   const std::string& text, const fs::path& target) const {
  using enum Entry::Kind;
  std::error_code error;
  if (entry.kind == kLink) {
    fs::create_symlink(entry.content, target, error);
  } else if (entry.kind == kFolder) {
    // Adding to the mode keeps the set-group-id bit of a project's folder.
    RANKD_TRY(make_directories(target, static_cast<mode_t>(entry.mode)));
    fs::permissions(target, entry.mode, fs::perm_options::add, error);
  } else {
    const fs::path part = target.parent_path() / fmt::format("{}part", kOwnFilePrefix);
    unlink(part.c_str());
    if (entry.kind == kText) {
      RANKD_TRY(write_file(part, text, 0600));
    } else if (fs::copy_file(root_ / name, part, error)) {
      // A makefile among the files must not find them all changed.
      std::error_code ignored;
      fs::last_write_time(part, fs::last_write_time(root_ / name, ignored), ignored);
    }
    if (!error) fs::permissions(part, entry.mode, error);
    if (!error) fs::rename(part, target, error);
    if (error) unlink(part.c_str());
  }
  if (!error) return {};
  return fail_as(ErrorKind::kSystem, "cannot copy {} to {}: {}", (written_ / name).native(),
                 target.native(), error.message());
}

}  // namespace rankd
