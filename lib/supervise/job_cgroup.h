// A job's cgroup folder on one node. An empty path stands for none, and then these do nothing.
// In a hierarchy of version 1 it holds the job's processes, and can limit only their CPUs.
#pragma once

#include <cstdint>
#include <string>

#include "lib/base/result.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// Checks that job cgroups can be made under `root`, and enables the cpuset and memory controllers
// for them where the kernel offers those. Returns the controllers that jobs will have.
Result<std::string> prepare_cgroup_root(const std::string& root);

// Confines the cgroup to the launch's CPUs and memory limit. A limit that cannot be enforced is an
// error; a missing cpuset controller is not, since ranks are bound anyway.
Result<> limit_cgroup(const std::string& path, const wire::Launch& launch);

// Kills what is in the cgroup, and removes it. Returns false while it is not yet empty, so call it
// again.
bool remove_cgroup(const std::string& path);

// How many of its processes the kernel has killed for lack of memory.
uint64_t count_oom_kills(const std::string& path);

}  // namespace rankd
