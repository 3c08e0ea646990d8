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

// Appends lines to the accounting file, but never a second line for a job. Whenever the file has
// changed since the writer's last write, the writer searches it and the rotated files beside it for
// the jobs. Every call blocks, and only one thread at a time may make calls.
class AccountingWriter {
 public:
  // For some job ids, the `submitted` time of the job's line. The time tells a job from an earlier
  // cluster's job with the same id.
  using Submissions = std::map<uint64_t, std::string>;

  // `unfinished` are the store's jobs that have not ended. If the store is an old copy, those jobs
  // may have lines already.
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
  // The file as the last write left it. Unset at first, and after a failure.
  std::optional<FileState> left_;
};

}  // namespace rankd
