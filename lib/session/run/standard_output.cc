#include "lib/session/run/standard_output.h"

#include <fcntl.h>
#include <unistd.h>

#include <future>
#include <thread>

namespace rankd {
namespace {

constexpr int kUsualPipeBytes = 64 << 10;
constexpr int kWidePipeBytes = 512 << 10;

}  // namespace

bool StandardOutput::write(int fd, std::string_view bytes) {
  if (has_failed_.at(fd)) return false;
  // A small pipe fills often, and each time rankrun and the reader must wake each other.
  if (bytes.size() > kUsualPipeBytes && !std::exchange(is_widened_.at(fd), true) &&
      fcntl(fd, F_GETPIPE_SZ) == kUsualPipeBytes) {
    fcntl(fd, F_SETPIPE_SZ, kWidePipeBytes);
  }
  if (write_all(fd, bytes)) return true;
  const int error_number = errno;
  has_failed_.at(fd) = true;
  const char* what = fd == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr";
  report_failure(error_number, system_failure(error_number, what).error());
  return false;
}

void StandardOutput::report_failure(int error_number, Error error) {
  loop_.post([this, error_number, error = std::move(error)] { on_failure_(error_number, error); });
}

void write_unless_stalled(std::string text) {
  constexpr std::chrono::milliseconds kLimit(500);
  std::packaged_task<void()> task([text = std::move(text)] { write_all(STDERR_FILENO, text); });
  const std::future<void> written = task.get_future();
  std::thread(std::move(task)).detach();
  written.wait_for(kLimit);
}

}  // namespace rankd
