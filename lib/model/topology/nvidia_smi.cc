#include "lib/model/topology/nvidia_smi.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"

namespace rankd {
namespace {

// Each GPU takes a second or two, and a broken one can hang the program.
constexpr int kWakeLimitMs = 20'000;

std::string run_nvidia_smi() {
  const Environment environment = Environment::of_this_process();
  const Result<Fd> null = open_file("/dev/null", O_RDWR);
  const Fd output(memfd_create("nvidia-smi", MFD_CLOEXEC));
  if (!null || !output) return {};
  const Result<Child> child = spawn({.paths = helper_paths("nvidia-smi", environment),
                                     .argv = {"nvidia-smi", "-L"},
                                     .environment = environment.entries(),
                                     .fds = {null->get(), output.get(), null->get()}});
  if (!child) return {};
  pollfd ended{.fd = child->pidfd.get(), .events = POLLIN};
  while (poll(&ended, 1, kWakeLimitMs) < 0 && errno == EINTR) {
  }
  if (ended.revents == 0) kill(-child->pid, SIGKILL);
  waitpid(child->pid, nullptr, WNOHANG);
  lseek(output.get(), 0, SEEK_SET);
  return read_to_end(output.get(), "nvidia-smi").value_or("");
}

}  // namespace

const std::string& list_with_nvidia_smi() {
  static const std::string kListing = run_nvidia_smi();
  return kListing;
}

}  // namespace rankd
