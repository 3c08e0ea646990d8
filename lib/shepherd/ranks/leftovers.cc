#include "lib/shepherd/ranks/leftovers.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/pidfd.h"
#include "lib/base/os/process.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {

bool reap_children(const std::function<bool(pid_t)>& is_rank,
                   const std::function<void(pid_t, int status)>& on_status) {
  for (;;) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return false;
    if (info.si_pid == 0 || (info.si_code != CLD_TRAPPED && is_rank(info.si_pid))) return true;
    if (info.si_code == CLD_TRAPPED) {
      // With only WSTOPPED, this call cannot reap a rank that has been killed in the meantime.
      const pid_t pid = std::exchange(info.si_pid, 0);
      waitid(P_PID, pid, &info, WSTOPPED | WNOHANG);
      if (info.si_pid != 0) on_status(pid, W_STOPCODE(info.si_status));
    } else {
      remove_openmp_file(info.si_pid);
      if (int status = 0; waitpid(info.si_pid, &status, 0) > 0) on_status(info.si_pid, status);
    }
  }
}

void remove_openmp_file(pid_t pid) {
  unlink(fmt::format("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", pid, getuid()).c_str());
}

std::vector<pid_t> list_children() {
  std::vector<pid_t> pids = list_processes();
  std::erase_if(pids, [self = getpid()](pid_t pid) {
    return read_process_state(pid).value_or(ProcessState()).parent != self;
  });
  return pids;
}

bool kill_children(const std::function<bool(pid_t)>& spared) {
  bool any = false;
  for (const pid_t pid : list_children()) any |= !spared(pid) && kill(pid, SIGKILL) == 0;
  return any;
}

void kill_job_processes(std::string_view name_space, std::string_view folder) {
  if (name_space.empty()) return;
  const std::string job_variable = fmt::format("PMIX_NAMESPACE={}", name_space);
  // Match the folder too, because the job's other nodes may be on this machine.
  const std::string node_variable = fmt::format("PMIX_SERVER_TMPDIR={}/", folder);
  const auto is_of_job = [&](pid_t pid) {
    const std::string environment = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
    return environment.contains(job_variable) && environment.contains(node_variable);
  };
  // Repeat until no process is found, since a process may fork during the scan.
  for (bool found = true; found;) {
    std::vector<Pidfd> killed;
    for (const pid_t pid : list_processes()) {
      const std::optional<ProcessState> state = read_process_state(pid);
      if (!state || !is_of_job(pid)) continue;
      Result<Pidfd> pidfd = Pidfd::open(pid, state->start_ticks);
      if (pidfd && signal_pidfd(*pidfd, SIGKILL)) killed.push_back(*std::move(pidfd));
    }
    for (const Pidfd& pidfd : killed) {
      pollfd ended{.fd = pidfd.get(), .events = POLLIN};
      poll(&ended, 1, -1);
    }
    found = !killed.empty();
  }
}

void remove_job_files(const std::string& folder, const std::string& scratch) {
  const std::string ours = folder + kUserSubfolder + "/";
  for (const std::string& name : list_directory(ours)) remove_tree(ours + name);
  struct stat status{};
  if (lstat(scratch.c_str(), &status) == 0 && status.st_uid == geteuid()) remove_tree(scratch);
}

}  // namespace rankd
