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

// Version 1 has a hierarchy for each controller, so one cgroup is a folder of the same name in
// each. This gives those of cpuset, memory, pids and devices, whether or not they exist, and `path`
// first. In version 2 it gives only `path`.
std::vector<std::string> cgroup_folders(const std::string& path);

// Moves this process into each of those folders that exists.
Result<> join_cgroup(const std::string& path);

// The path of a controller's file, such as "pids.max", in whichever of those folders has it.
std::optional<std::string> find_cgroup_file(const std::string& path, std::string_view name);

// Writes to a file that the kernel provides, and never creates one.
Result<> set_cgroup_value(const std::string& file, std::string_view value);

// Sends SIGKILL to the processes in the cgroup. Before Linux 5.14, and in version 1, it can miss
// one that is being forked, so call it until the cgroup is empty.
void kill_cgroup(const std::string& path);

}  // namespace rankd
