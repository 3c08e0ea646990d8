#include "lib/model/topology/nvidia_wake.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>

#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"

namespace rankd {
namespace {

// Each GPU takes a second or two, and a broken one can hang the program.
constexpr int kWakeLimitMs = 20'000;

void run_nvidia_smi() {
  const Environment environment = Environment::of_this_process();
  const Result<Fd> null = open_file("/dev/null", O_RDWR);
  if (!null) return;
  const Result<Child> child = spawn({.paths = helper_paths("nvidia-smi", environment),
                                     .argv = {"nvidia-smi", "-L"},
                                     .environment = environment.entries(),
                                     .fds = {null->get(), null->get(), null->get()}});
  if (!child) return;
  pollfd ended{.fd = child->pidfd.get(), .events = POLLIN};
  while (poll(&ended, 1, kWakeLimitMs) < 0 && errno == EINTR) {
  }
  if (ended.revents == 0) kill(-child->pid, SIGKILL);
  waitpid(child->pid, nullptr, WNOHANG);
}

}  // namespace

void wake_nvidia_gpus() {
  static std::once_flag once;
  std::call_once(once, run_nvidia_smi);
}

}  // namespace rankd
