// The folder of --template, from which each task's working directory is filled.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/session/sweep/items.h"

namespace rankd {

// Renames a file or folder to PATH.~N~ with the first free N, as `cp --backup=numbered` does.
// Returns the new path.
Result<std::string> set_aside_numbered(const std::filesystem::path& path);

// Owns the list of the template's files, and the text of those whose names end in ".in". The other
// files are read each time that they are copied. Any thread may call the const methods.
class TaskTemplate {
 public:
  // What becomes of a file that is in a task's folder already, and differs from the template's.
  enum class Existing { kKeep, kSetAside };

  // `left_out` has the files that rankrun itself reads or writes, which are no part of a template.
  static Result<TaskTemplate> read(const std::string& folder,
                                   const std::vector<std::string>& left_out);

  // The folder's path, with its links resolved.
  const std::filesystem::path& root() const { return root_; }
  // Each text that has placeholders to replace, with the path of its ".in" file.
  std::vector<std::pair<std::string, std::string*>> texts();
  // The checksum of each file's mode and content, by its name in the template.
  std::map<std::string, std::string> sums() const;
  // Whether a file names RANKD_TASK, or has the placeholder of the task's number.
  bool gives_task_number(const Items& items) const;
  // Whether this name in a task's folder will be a file that can be executed.
  bool has_program(const std::filesystem::path& name) const;

  // A checksum of everything that fill() would write.
  std::string sum_for(const TaskValues& values) const;
  // Each file appears whole or not at all. No file is ever overwritten or removed. Returns the new
  // paths of the files that were set aside.
  Result<std::vector<std::string>> fill(const std::filesystem::path& folder,
                                        const TaskValues& values, Existing existing) const;

 private:
  struct Entry {
    enum class Kind { kFolder, kLink, kFile, kText };

    Kind kind = Kind::kFile;
    std::filesystem::perms mode = std::filesystem::perms::none;
    // A link's target, or the text of an ".in" file.
    std::string content;
    std::string sum;
    // The entry is a copy of the one whose name has ".in" added.
    bool is_twin = false;
  };

  Result<> add_folder(const std::filesystem::path& name,
                      const std::vector<std::filesystem::path>& left_out);
  Result<Entry> read_entry(const std::filesystem::path& name);
  Result<> add_names_without_suffix();
  Result<> write_entry(const std::filesystem::path& name, const Entry& entry,
                       const std::string& text, const std::filesystem::path& target) const;

  std::filesystem::path written_;
  std::filesystem::path root_;
  // A folder comes right before its contents.
  std::map<std::filesystem::path, Entry> entries_;
  bool names_task_variable_ = false;
};

}  // namespace rankd
