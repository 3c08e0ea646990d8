#include "lib/client/slurm_signals.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/client/job_daemons.h"
#include "lib/model/formats/parent_rank.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kShortJob(100);
constexpr int kStepEndLimitMs = 1'000;

}  // namespace

bool SlurmSignals::are_missed(const Environment& environment) {
  // Inside a rank, the rankrun of the enclosing job forwards the signals.
  if (find_parent_rank(environment)) return false;
  return is_in_slurm_job(environment) && !is_in_slurm_step(environment);
}

SlurmSignals::SlurmSignals(Loop& loop, Environment environment)
    : loop_(loop),
      environment_(std::move(environment)),
      start_timer_(loop, [this] { start_now(); }) {
  start_timer_.start(kShortJob);
}

SlurmSignals::~SlurmSignals() {
  release();
  if (!relay_) return;
  pollfd ended{.fd = relay_->pidfd.get(), .events = POLLIN};
  if (poll(&ended, 1, kStepEndLimitMs) == 0) kill(-relay_->pid, SIGKILL);
}

void SlurmSignals::start_now() {
  start_timer_.stop();
  Result<FdPair> line = make_socket_pair();
  const Result<Fd> null = open_file("/dev/null", O_WRONLY);
  if (!line || !null) return;
  const std::string program = sibling_program("rankctl");
  Result<Child> child = spawn({.paths = {program},
                               .argv = {program, kRelayCommand},
                               .environment = environment_.entries(),
                               .directory = ".",
                               .fds = {line->write.get(), line->write.get(), null->get()},
                               .group = SpawnRequest::Group::kOwnSession});
  if (!child) return;
  relay_ = *std::move(child);
  line_.emplace(loop_, std::move(line->read), [this] { read_signals(); });
}

void SlurmSignals::read_signals() {
  std::array<char, 256> block;
  const ssize_t count = read(line_->fd().get(), block.data(), block.size());
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) release();
    return;
  }
  unread_.append(block.data(), count);
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
    // A site's plug-ins may write lines of their own.
    const std::optional<int> signal = parse_number<int>(std::string_view(unread_).substr(0, end));
    if (signal && on_signal_ && std::ranges::count(kRelayedSignals, *signal) > 0)
      on_signal_(*signal);
  }
}

}  // namespace rankd
