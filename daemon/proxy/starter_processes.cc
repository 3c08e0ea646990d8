#include "daemon/proxy/starter_processes.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/launch/starter/start_report.h"

namespace rankd {
namespace {

constexpr int kSecondsForJoined = 5;
constexpr int kSecondsForOthers = 1;

}  // namespace

StarterProcesses::StarterProcesses(Loop& loop, Settings settings, OnExit on_exit)
    : loop_(loop),
      settings_(std::move(settings)),
      on_exit_(std::move(on_exit)),
      pressure_(loop, [this] { press(); }) {}

StarterProcesses::~StarterProcesses() {
  for (const Process& process : processes_) {
    kill(-process.pid, SIGKILL);
    waitpid(process.pid, nullptr, WNOHANG);
  }
}

Result<> StarterProcesses::start(const StarterCommand& command) {
  const std::string log = settings_.log_folder.empty()
                              ? "/dev/null"
                              : fmt::format("{}/{}.log", settings_.log_folder, processes_.size());
  const Fd output = RANKD_TRY(open_file(log, O_WRONLY | O_CREAT | O_APPEND));
  FdPair input = RANKD_TRY(make_pipe());
  // An empty pipe has room for it.
  write_all(input.write.get(), settings_.input);
  Child child =
      RANKD_TRY(run_starter(command, settings_.environment, input.read.get(), output.get()));
  Process& process = processes_.emplace_back();
  process.hosts = command.hosts;
  process.program = command.argv.front();
  process.log = log;
  process.pid = child.pid;
  process.input = std::move(input.write);
  process.exit.emplace(loop_, child.pidfd.release_fd(), [this, &process] { handle_exit(process); });
  return {};
}

const StarterProcesses::Process* StarterProcesses::find(const std::string& host) const {
  const auto found = std::ranges::find_if(
      processes_, [&](const Process& each) { return std::ranges::count(each.hosts, host) > 0; });
  return found == processes_.end() ? nullptr : &*found;
}

void StarterProcesses::give_up(const std::string& host) {
  if (const Process* process = find(host)) kill(-process->pid, SIGKILL);
}

std::string StarterProcesses::words_from(const std::string& host) const {
  const Process* process = find(host);
  return process == nullptr ? "" : last_words(read_file(process->log).value_or(""));
}

void StarterProcesses::handle_exit(Process& process) {
  process.exit.reset();
  process.input = Fd();
  if (on_ended_) {
    finish_if_all_ended();
    return;
  }
  siginfo_t status{};
  waitid(P_PID, process.pid, &status, WEXITED | WNOWAIT);
  on_exit_(process.hosts,
           describe_starter_exit(process.program, status) + words_from(process.hosts.front()));
}

void StarterProcesses::end(const std::function<bool(const std::string&)>& joined, Task on_ended) {
  on_exit_ = [](const auto& /*hosts*/, const std::string& /*how*/) {};
  on_ended_ = std::move(on_ended);
  for (Process& process : processes_) {
    process.input = Fd();
    process.seconds_until_signal =
        std::ranges::any_of(process.hosts, joined) ? kSecondsForJoined : kSecondsForOthers;
  }
  pressure_.repeat(std::chrono::seconds(1));
  finish_if_all_ended();
}

// Each gets SIGTERM, a second later SIGKILL, and after another second is waited for no more.
void StarterProcesses::press() {
  for (Process& process : processes_) {
    const int left = --process.seconds_until_signal;
    if (left == 0) kill(-process.pid, SIGTERM);
    if (left == -1) kill(-process.pid, SIGKILL);
    if (left == -2) process.exit.reset();
  }
  finish_if_all_ended();
}

void StarterProcesses::finish_if_all_ended() {
  if (std::ranges::any_of(processes_, [](const Process& each) { return each.exit.has_value(); }))
    return;
  pressure_.stop();
  std::exchange(on_ended_, nullptr)();
}

}  // namespace rankd
