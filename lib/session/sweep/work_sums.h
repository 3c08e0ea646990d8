// Checksums of a sweep's "work": the parts of the request that all tasks have in common, such as
// the command. A journal's successes count only while these checksums stay the same. Hosts,
// bindings, limits and the caller's other variables are left out, since they change with each
// allocation.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/net/transfer/file_list.h"
#include "lib/session/sweep/task_folders.h"
#include "lib/session/sweep/task_sizes.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// The checksum of each part, by the part's name. Stored journals contain the names and the sums, so
// neither may change.
using WorkSums = std::map<std::string, std::string, std::less<>>;

// The inputs of sum_work().
struct SweepWork {
  const v1::JobSpec& spec;
  // NAME=VALUE for each variable that an option sets or names.
  std::span<const std::string> variables;
  const FileList& preloaded;
  // The sweep's item file and the files that it writes. They are not part of the work, even if they
  // are in a preloaded folder.
  std::vector<std::string> own_paths;
  std::span<const SizePattern> sizes;
  // Null without --task-dir.
  const TaskFolders* folders = nullptr;
};

WorkSums sum_work(const SweepWork& work);

// Names each part that differs, in words such as "the variable STEP".
std::vector<std::string> find_changes(const WorkSums& before, const WorkSums& now);

}  // namespace rankd
