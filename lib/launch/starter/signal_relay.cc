#include "lib/launch/starter/signal_relay.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/slurm_step.h"

namespace rankd {

Result<> start_relay_step() {
  const SlurmSteps steps({"srun"}, Environment::of_this_process());
  const Argv command{sibling_program("rankctl"), kRelayCommand, "--in-step"};
  Argv argv = RANKD_TRY(steps.for_relay(command));
  std::vector<std::string> environment = steps.environment().entries();
  for (const std::string& path : helper_paths("srun", steps.environment()))
    execve(path.c_str(), c_strings(argv).data(), c_strings(environment).data());
  return fail_errno("cannot run srun");
}

Result<> relay_signals() {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int signal : kRelayedSignals) sigaddset(&wanted, signal);
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  const Fd signals(signalfd(-1, &wanted, SFD_CLOEXEC));
  if (!signals) return fail_errno("cannot watch signals");

  std::array<pollfd, 2> watched{
      {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signals.get(), .events = POLLIN}}};
  // Nothing is ever written to stdin, so any event there is its end.
  while (poll(watched.data(), watched.size(), -1) > 0 && watched[0].revents == 0) {
    signalfd_siginfo info{};
    if (read(signals.get(), &info, sizeof(info)) <= 0 ||
        !write_all(STDOUT_FILENO, fmt::format("{}\n", info.ssi_signo))) {
      return fail_errno("cannot pass a signal on");
    }
    // After scancel, Slurm may kill srun without closing our stdin, and then waits for this step.
    if (info.ssi_signo == SIGTERM) break;
  }
  return {};
}

}  // namespace rankd
