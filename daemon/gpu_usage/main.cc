// rankd-gpu-usage: asks the GPUs' drivers what each GPU is doing. It is a separate program so that
// a launch never loads a vendor's library, and so that a driver that hangs or crashes cannot take
// the shepherd along. Each argument is nvidia:PID or amd:PID, for a process that has opened that
// vendor's driver. Its stdin is a socket, to which it writes one GpuReading.
#include <unistd.h>

#include <map>
#include <vector>

#include "daemon/gpu_usage/nvml.h"
#include "daemon/gpu_usage/rocm_smi.h"
#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/fd.h"

namespace rankd {
namespace {

int serve(std::span<char*> arguments) {
  std::map<std::string_view, std::vector<uint32_t>> pids;
  for (const char* argument : arguments) {
    const std::vector<std::string_view> parts = split(argument, ':');
    if (const auto pid = parse_number<uint32_t>(parts.back())) pids[parts.front()].push_back(*pid);
  }
  if (!pids.contains("nvidia") && !pids.contains("amd")) {
    fmt::print(stderr, "rankd-gpu-usage: rankd starts this program; it is not for use by hand\n");
    return 1;
  }
  wire::GpuReading reading;
  const auto note = [&](const Result<>& outcome) {
    if (!outcome) reading.set_failure(to_valid_utf8(outcome.error().message));
  };
  if (pids.contains("nvidia")) note(read_nvidia_gpus(reading));
  if (pids.contains("amd")) note(read_amd_gpus(pids.at("amd"), reading));
  return write_all(STDIN_FILENO, encode_frame(reading)) ? 0 : 1;
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) { return rankd::serve({argv + 1, argv + argc}); }
