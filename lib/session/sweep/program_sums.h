// Finds the files that make up a task's program, and computes a checksum of their content, so that
// a journal can tell when a program has been rebuilt.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "lib/session/sweep/items.h"
#include "lib/session/sweep/task_folders.h"

namespace rankd {

// The checksum of a file.
struct ContentSum {
  // Empty for a file that cannot be read.
  std::string sum;
  // The file contains the text RANKD_TASK, so the program may depend on its task's number.
  bool uses_task_number = false;
};

ContentSum sum_content(const std::string& path);

// Whether a text of the command gives the task its number.
bool uses_task_number(std::string_view text, const Items& items);

// Finds and caches the programs of a sweep's tasks. A program is the file that a command's first
// word names. For an interpreter it is the script; for a command such as `env` or `timeout`, what
// that command runs; and for `sh -c`, each program in the text. Files are looked for on this host,
// and missing ones are ignored. A task may change or remove the files in its own folder, so the
// template's files stand for those. Not thread-safe.
class ProgramSums {
 public:
  // `sum` covers all of `files`.
  struct Program : ContentSum {
    std::vector<std::string> files;
  };

  // The sweep's spec, items and folders must outlive this object. `folders` may be null.
  ProgramSums(const v1::JobSpec& spec, const Items& items, const TaskFolders* folders);

  Program of(uint32_t task);
  // Makes of() notice a program that has been rebuilt. Between two calls, of() runs stat() only
  // once for each file, and reads a file again only if its status has changed.
  void look_again();

 private:
  using Words = std::span<const std::string>;
  // Where a command's words are looked for.
  struct Place {
    std::string directory;
    std::string search_path;
    // The task's folder of --task-dir with its links resolved, or else empty.
    std::string task_folder;
  };
  // A file's device, inode, size, and time of change in seconds and nanoseconds.
  using Version = std::tuple<dev_t, ino_t, off_t, int64_t, int64_t>;
  struct FileStatus {
    Version version;
    bool is_executable = false;
  };

  // Without values, the task's placeholders stay as they are written.
  Program find(const TaskValues* values);
  const std::optional<FileStatus>& status_of(const std::string& path);
  // The file that stands for a word. Empty if the word names a file that only the task has.
  std::string locate(const std::string& word, const Place& place);
  // Returns an empty string if no executable is found.
  std::string find_executable(const std::string& word, const Place& place);
  void find_programs(Words words, const Place& place, std::vector<std::string>& files);
  void find_script(Words words, const Place& place, std::vector<std::string>& files);
  void find_in_shell_text(std::string text, Place place, std::vector<std::string>& files);

  const v1::JobSpec& spec_;
  const Items& items_;
  const TaskFolders* folders_;
  // The PATH of each of the spec's apps.
  std::vector<std::string> search_paths_;
  bool command_uses_task_number_ = false;
  // If false, all tasks have the same program, which is cached in `common_`.
  bool depends_on_task_ = false;
  std::optional<Program> common_;
  std::map<std::string, std::optional<FileStatus>> statuses_;
  std::map<Version, ContentSum> contents_;
};

}  // namespace rankd
