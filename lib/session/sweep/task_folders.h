// The tasks' working directories, for --task-dir and --template.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/session/sweep/item_index.h"
#include "lib/session/sweep/task_template.h"

namespace rankd {

// Names, checks and makes the folders. A folder gets a stamp if it is filled from a template, or if
// a journal records its row. The stamp is a file that says which task and which template the folder
// was prepared for. By it, a task that runs again finds its own files as it left them, and never
// the results of other inputs.
//
// The items must outlive this object. Any thread may call its methods, but only one at a time
// prepare().
class TaskFolders {
 public:
  // Refuses a pattern that gives two tasks the same folder, or one inside another's, or a folder
  // that holds the working directory or overlaps the template.
  static Result<TaskFolders> make(std::string pattern, std::optional<TaskTemplate> files,
                                  const Items& items, bool has_journal);

  const std::string& pattern() const { return pattern_; }
  // Null without --template.
  const TaskTemplate* files() const { return files_ ? &*files_ : nullptr; }
  // Relative to rankrun's directory, unless the pattern is absolute.
  std::string path_of(uint32_t task) const { return items_.values_of(task).fill(pattern_); }
  // Whether this relative path will be a program, when the task looks for it in its folder.
  bool has_program(uint32_t task, const std::string& path) const;
  // Whether the pattern or the template gives each task its number.
  bool depend_on_task_number() const;
  // Whether the folder has last been prepared for another item or row.
  bool is_of_other_item(uint32_t task) const;

  // Makes and fills the folder. This blocks for as long as the copying takes. Returns a sentence
  // for the user if something had to be renamed, and otherwise an empty string.
  Result<std::string> prepare(uint32_t task);

 private:
  struct Stamp;

  TaskFolders(std::string pattern, std::optional<TaskTemplate> files, const Items& items)
      : pattern_(std::move(pattern)), files_(std::move(files)), items_(items), index_(items) {}

  Result<> check() const;
  Failure refuse_shared(uint32_t task, uint32_t other) const;
  bool is_of_other_item(uint32_t task, const Stamp& stamp) const;
  Result<> check_is_no_other_tasks(uint32_t task, const Stamp& stamp);

  std::string pattern_;
  std::optional<TaskTemplate> files_;
  const Items& items_;
  ItemIndex index_;
  bool writes_stamps_ = false;
};

}  // namespace rankd
