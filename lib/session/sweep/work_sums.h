// What all tasks of a sweep have in common, as a checksum for each part. A journal vouches for its
// tasks only while these stay the same. Hosts, bindings, limits and the caller's other variables
// are left out, since the next allocation has others.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/net/transfer/file_list.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// By the part's name in the journal. Stored journals hold both, so neither may change.
using WorkSums = std::map<std::string, std::string, std::less<>>;

struct SweepWork {
  const v1::JobSpec& spec;
  // NAME=VALUE for each variable that an option sets or names.
  std::span<const std::string> variables;
  const FileList& preloaded;
  // The sweep's list of items and what it writes, which are no part of its work even in a preloaded
  // folder.
  std::vector<std::string> own_paths;
};

WorkSums sum_work(const SweepWork& work);

// Words such as "the variable STEP" for each part that differs.
std::vector<std::string> find_changes(const WorkSums& before, const WorkSums& now);

}  // namespace rankd
