#include "daemon/shepherd/host_check.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/signals.h"
#include "lib/shepherd/ranks/rank_setup.h"

namespace rankd {
namespace {

constexpr std::chrono::minutes kDefaultCheckLimit(5);
constexpr size_t kCheckReadBytes = 64 << 10;
constexpr size_t kCheckTailBytes = 300;

Result<SpawnRequest> make_check_request(const JobMap& map, bool standalone) {
  const v1::JobSpec& spec = map.launch.spec();
  const RankSetup setup(map, standalone, {});
  RankCommand command = RANKD_TRY(command_for(spec, setup.context(0, 0)));
  command.argv = {"/bin/sh", "-c", spec.restarts().check()};
  Environment environment = setup.inherited();
  environment.put_all(command.environment);
  environment.set("RANKD_JOB", std::to_string(map.launch.job()));
  environment.set("RANKD_ATTEMPT", std::to_string(spec.attempt()));
  environment.set("RANKD_HOST", map.hosts[map.launch.node()]);
  SpawnRequest request = RANKD_TRY(setup.request_beside(0, std::move(command)));
  request.environment = environment.entries();
  request.cpus = {};
  request.memory_policy = 0;
  return request;
}

}  // namespace

HostCheck::HostCheck(Loop& loop, const JobMap& map, std::function<void(Result<>)> on_done)
    : loop_(loop), map_(map), on_done_(std::move(on_done)), limit_timer_(loop, [this] {
        finish(fmt::format("it was still running after {:g} s",
                           static_cast<double>(time_limit().count()) / 1000));
      }) {}

HostCheck::~HostCheck() {
  if (pid_ != 0) kill(-pid_, SIGKILL);
}

std::chrono::milliseconds HostCheck::time_limit() const {
  const uint64_t limit_ms = map_.launch.spec().restarts().check_timeout_ms();
  return limit_ms == 0 ? kDefaultCheckLimit : std::chrono::milliseconds(limit_ms);
}

Result<> HostCheck::start(bool standalone) {
  SpawnRequest request = RANKD_TRY(make_check_request(map_, standalone));
  const Fd input = RANKD_TRY(open_file("/dev/null", O_RDONLY));
  FdPair output = RANKD_TRY(make_pipe());
  request.fds = {input.get(), output.write.get(), output.write.get()};
  Child child = RANKD_TRY(spawn(std::move(request)));
  pid_ = child.pid;
  exit_watch_.emplace(loop_, child.pidfd.release_fd(), [this] { handle_exit(); });
  output_.emplace(loop_, std::move(output.read), [this] { read_output(); });
  limit_timer_.start(time_limit());
  return {};
}

void HostCheck::read_output() {
  if (!output_) return;
  std::string data(kCheckReadBytes, '\0');
  const ssize_t count = read(output_->fd().get(), data.data(), data.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) output_.reset();
  tail_.append(data, 0, std::max<ssize_t>(count, 0));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kCheckTailBytes));
}

void HostCheck::handle_exit() {
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return;
  if (info.si_code != CLD_EXITED) {
    finish("it was killed by " + signal_name(info.si_status));
  } else {
    finish(info.si_status == 0 ? "" : fmt::format("it exited with code {}", info.si_status));
  }
}

// The command is not waited for, since a broken device may keep it from dying. The shepherd reaps
// it with its other children.
void HostCheck::finish(const std::string& failure) {
  kill(-std::exchange(pid_, 0), SIGKILL);
  limit_timer_.stop();
  exit_watch_.reset();
  read_output();
  output_.reset();
  const std::string_view last_line = split(trim(tail_), '\n').back();
  // The call may destroy this object.
  std::exchange(on_done_, nullptr)(
      failure.empty()
          ? Result<>()
          : fail("{}{}{}", failure, last_line.empty() ? "" : ": ", to_valid_utf8(last_line)));
}

}  // namespace rankd
