// The files of a cgroup, in a hierarchy of version 1 or 2.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace rankd {

bool is_cgroup_v1(const std::string& path);

// Writes to a file that the kernel provides, and never creates one.
Result<> set_cgroup_value(const std::string& file, std::string_view value);

// Sends SIGKILL to the processes in the cgroup. Before Linux 5.14, and in version 1, it can miss
// one that is being forked, so call it until the cgroup is empty.
void kill_cgroup(const std::string& path);

}  // namespace rankd
