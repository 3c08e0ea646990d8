#include "lib/base/os/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

bool is_cgroup_v1(const std::string& path) {
  return access((path + "/cgroup.clone_children").c_str(), F_OK) == 0;
}

std::vector<std::string> cgroup_folders(const std::string& path) {
  std::vector<std::string> folders{path};
  const size_t below = path.find('/', kCgroupMount.size());
  if (!path.starts_with(kCgroupMount) || below == std::string::npos ||
      !is_cgroup_v1(path.substr(0, below))) {
    return folders;
  }
  for (const char* controller : {"cpuset", "memory", "pids", "devices"}) {
    const std::string hierarchy = fmt::format("{}{}", kCgroupMount, controller);
    std::string folder = hierarchy + path.substr(below);
    if (folder != path && is_cgroup_v1(hierarchy)) folders.push_back(std::move(folder));
  }
  return folders;
}

Result<> join_cgroup(const std::string& path) {
  for (const std::string& folder : cgroup_folders(path)) {
    if (folder == path || access(folder.c_str(), F_OK) == 0)
      RANKD_TRY(set_cgroup_value(folder + "/cgroup.procs", "0"));
  }
  return {};
}

std::optional<std::string> find_cgroup_file(const std::string& path, std::string_view name) {
  if (path.empty()) return std::nullopt;
  for (const std::string& folder : cgroup_folders(path)) {
    std::string file = fmt::format("{}/{}", folder, name);
    if (access(file.c_str(), F_OK) == 0) return file;
  }
  return std::nullopt;
}

Result<> set_cgroup_value(const std::string& file, std::string_view value) {
  const Fd opened = RANKD_TRY(open_file(file, O_WRONLY));
  if (!write_all(opened.get(), value)) return fail_errno("cannot write {} to {}", value, file);
  return {};
}

void kill_cgroup(const std::string& path) {
  if (set_cgroup_value(path + "/cgroup.kill", "1")) return;
  const std::string members = read_file(path + "/cgroup.procs").value_or("");
  for (const std::string_view word : split_words(members)) {
    // A process outside our pid namespace is listed as 0, which to kill() means our own group.
    if (const pid_t pid = parse_number<pid_t>(word).value_or(0); pid > 0) kill(pid, SIGKILL);
  }
}

}  // namespace rankd
