#include "lib/launch/starter/slurm_cancel.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kLongestKilling(2);

ProcessState state_of(pid_t pid) { return read_process_state(pid).value_or(ProcessState()); }

bool descends_from_us(pid_t pid) {
  while (pid > 1 && pid != getpid()) pid = state_of(pid).parent;
  return pid == getpid();
}

// The fork has one thread, and srun itself several. That tells it from the subshell of a site's
// script of the same name.
bool is_fork_of_srun(pid_t pid) {
  if (read_file(fmt::format("/proc/{}/comm", pid)).value_or("") != "srun\n") return false;
  const ProcessState state = state_of(pid);
  std::error_code ignored;
  return state.threads == 1 && state_of(state.parent).threads > 1 &&
         std::filesystem::equivalent(fmt::format("/proc/{}/exe", pid),
                                     fmt::format("/proc/{}/exe", state.parent), ignored);
}

bool is_under_slurm(const Environment& environment) {
  return is_in_slurm_job(environment) && !is_beside_slurm_job(environment);
}

}  // namespace

SlurmCancelGuard::SlurmCancelGuard()
    : rankrun_(getppid()), is_active_(is_under_slurm(Environment::of_this_process())) {}

void SlurmCancelGuard::disarm_srun() const {
  if (!is_active_) return;
  for (const pid_t pid : list_processes()) {
    if (is_fork_of_srun(pid) && descends_from_us(pid)) kill(pid, SIGKILL);
  }
}

void SlurmCancelGuard::await_own_turn() {
  // A rankrun that ends by itself outlives the lead.
  if (!is_active_ || (getppid() == rankrun_ && !state_of(rankrun_).dying)) return;
  is_active_ = false;
  std::this_thread::sleep_for(kLongestKilling);
}

}  // namespace rankd
