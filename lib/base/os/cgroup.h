// The files of a cgroup, in a hierarchy of version 1 or 2.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr std::string_view kCgroupMount = "/sys/fs/cgroup/";

bool is_cgroup_v1(const std::string& path);

// The folders that make up the cgroup `path`. Version 1 has a hierarchy for each controller, so the
// result is `path` followed by the folders of the same name under cpuset, memory, pids and devices,
// whether or not they exist. For version 2 the result is only `path`.
std::vector<std::string> cgroup_folders(const std::string& path);

// Moves this process into each existing folder of cgroup_folders(path).
Result<> join_cgroup(const std::string& path);

// Finds a controller's file, such as "pids.max", in the folders of cgroup_folders(path).
std::optional<std::string> find_cgroup_file(const std::string& path, std::string_view name);

// Writes to a file that the kernel provides, and never creates one.
Result<> set_cgroup_value(const std::string& file, std::string_view value);

// Sends SIGKILL to the processes in the cgroup. Before Linux 5.14, and in version 1, a process that
// is being forked can be missed, so repeat the call until the cgroup is empty.
void kill_cgroup(const std::string& path);

}  // namespace rankd
