#include "lib/os/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/text.h"
#include "lib/os/files.h"

namespace rankd {

bool is_cgroup_v1(const std::string& path) {
  return access((path + "/cgroup.clone_children").c_str(), F_OK) == 0;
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
