// Finds the files that are a task's program, and sums up their content.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "rankd/v1/job.pb.h"

namespace rankd {

struct ContentSum {
  // Empty for a file that cannot be read.
  std::string sum;
  // The text RANKD_TASK is in it, so it may depend on its task's position.
  bool names_position = false;
};

ContentSum sum_content(const std::string& path);

// A program is the file that a command's first word names. For an interpreter it is the script, for
// a command such as `env` or `timeout` what that runs, and for `sh -c` each program in the text.
// Files are looked for on this host, and one that is not here counts for nothing.
class ProgramSums {
 public:
  struct Program : ContentSum {
    std::vector<std::string> files;
  };

  // The sweep's spec must outlive it.
  explicit ProgramSums(const v1::JobSpec& spec);

  Program of(const v1::Task& task);
  // A file is looked at only once between two calls of this, and read again only if it has changed.
  void look_again();

 private:
  using Words = std::span<const std::string>;
  // Where a command's words are looked for.
  struct Place {
    std::string directory;
    std::string search_path;
  };
  // A file's device, inode, size and time of change.
  using Version = std::tuple<dev_t, ino_t, off_t, int64_t, int64_t>;
  struct Look {
    Version version;
    bool is_executable = false;
  };

  // Without a task, the placeholders stay as they are written.
  Program find(const v1::Task* task);
  const std::optional<Look>& look_at(const std::string& path);
  // Empty if there is none.
  std::string find_executable(const std::string& word, const Place& place);
  void find_programs(Words words, const Place& place, std::vector<std::string>& files);
  void find_script(Words words, const Place& place, std::vector<std::string>& files);
  void find_in_shell_text(std::string text, Place place, std::vector<std::string>& files);

  const v1::JobSpec& spec_;
  // By program.
  std::vector<std::string> search_paths_;
  bool texts_name_position_ = false;
  // Otherwise all tasks have the program `common_`, once that has been found.
  bool depends_on_task_ = false;
  std::optional<Program> common_;
  std::map<std::string, std::optional<Look>> looks_;
  std::map<Version, ContentSum> contents_;
};

}  // namespace rankd
