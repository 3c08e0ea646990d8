// The cgroups of a node's jobs: ROOT/user-UID/rankd-NAME. A job's cgroup holds its processes and
// its own limits. The user's cgroup limits the sum of jobs that share cores. An empty path stands
// for no cgroup, and then these functions do nothing.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// Checks that job cgroups can be made under the configured folder, and enables what controllers
// the kernel offers. Returns ROOT, which differs from `configured` if that is a path for cgroups
// of version 2 and the machine has version 1.
Result<std::string> prepare_cgroup_root(const std::string& configured);

std::string user_cgroup(const std::string& root, uid_t user);

// Returns the new cgroup's path. `name` begins with a slash.
Result<std::string> make_job_cgroup(const std::string& root, uid_t user, const std::string& name);

// Kills what is in the cgroup, and removes it. Returns false while it is not yet empty, so call it
// again.
bool remove_cgroup(const std::string& path);

// Removes the cgroups of all jobs whose names are not in `kept`, and of users who have no job left.
void remove_other_cgroups(const std::string& root, const std::set<std::string>& kept);

// How many of the cgroup's processes the kernel has killed for lack of memory.
uint64_t count_oom_kills(const std::string& path);

}  // namespace rankd
