#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/wire/records.pb.h"

namespace rankd {

// Appends lines to the accounting file, but never a second one for a job. Whenever the file is not
// as it left it, it looks for the jobs there and in the rotated files beside it. Its calls block,
// and one thread at a time may make them.
class AccountingWriter {
 public:
  // The `submitted` of some jobs' lines, by job. It tells a job from one of an earlier cluster.
  using Submissions = std::map<uint64_t, std::string>;

  // `unfinished` are the store's jobs that have not ended. If the store is an old copy, they may
  // have lines already.
  explicit AccountingWriter(std::string path, Submissions unfinished = {})
      : path_(std::move(path)), sought_(std::move(unfinished)) {}

  // Writes to another file from now on.
  void move_to(std::string path);
  // A random name, which is kept in a hidden file beside the accounting file. So two controllers
  // have the same name exactly if they share the file.
  Result<std::string> name();
  // The lines are on the disk when this succeeds.
  Result<> append(const std::vector<wire::Account>& lines);

 private:
  // A file's device, inode and size.
  using FileState = std::tuple<dev_t, ino_t, off_t>;

  Result<> search_files();

  std::string path_;
  std::string name_;
  // The jobs to look for in the next search, and those that a search has found.
  Submissions sought_;
  std::set<uint64_t> found_;
  // Unset at first, and after a failure.
  std::optional<FileState> left_;
};

}  // namespace rankd
