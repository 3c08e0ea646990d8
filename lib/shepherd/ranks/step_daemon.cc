#include "lib/shepherd/ranks/step_daemon.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"

namespace rankd {

std::optional<StepDaemon> StepDaemon::find() {
  for (pid_t pid = getppid(); pid > 1;
       pid = read_process_state(pid).value_or(ProcessState()).parent) {
    if (read_file(fmt::format("/proc/{}/comm", pid)).value_or("") == "slurmstepd\n")
      return StepDaemon(pid);
  }
  return std::nullopt;
}

bool StepDaemon::is_awake() const {
  const std::string threads = fmt::format("/proc/{}/task", pid_);
  return std::ranges::any_of(list_directory(threads), [&](const std::string& thread) {
    const std::string stat = read_file(fmt::format("{}/{}/stat", threads, thread)).value_or("");
    const char state = parse_process_state(stat).value_or(ProcessState()).state;
    return state == 'R' || state == 'D';
  });
}

}  // namespace rankd
