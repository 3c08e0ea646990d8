#include "lib/launch/tree/starter_processes.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/launch/starter/start_report.h"

namespace rankd {
namespace {

constexpr int kSecondsForHostsUp = 5;
constexpr int kSecondsForOthers = 1;
constexpr size_t kLongestTail = 4096;

}  // namespace

StarterProcesses::StarterProcesses(Loop& loop, Settings settings)
    : loop_(loop),
      settings_(std::move(settings)),
      straggler_timer_(loop, [this] { signal_stragglers(); }) {}

StarterProcesses::~StarterProcesses() {
  for (const Process& process : processes_) {
    kill(-process.pid, SIGKILL);
    waitpid(process.pid, nullptr, WNOHANG);
  }
}

Result<> StarterProcesses::start(const StarterCommand& command, const Environment& environment) {
  // The process joins the others only once it runs. Splicing keeps its address for the watches.
  std::list<Process> added(1);
  Process& process = added.front();
  process.hosts = command.hosts;
  process.program = command.argv.front();
  const Fd output = RANKD_TRY(open_output(process));
  FdPair input = RANKD_TRY(make_pipe());
  // An empty pipe has room for all of the input, so this does not block.
  write_all(input.write.get(), settings_.input);
  Child child = RANKD_TRY(run_starter(command, environment, input.read.get(), output.get()));
  process.pid = child.pid;
  process.input = std::move(input.write);
  process.exit.emplace(loop_, child.pidfd.release_fd(), [this, &process] { handle_exit(process); });
  processes_.splice(processes_.end(), added);
  return {};
}

Result<Fd> StarterProcesses::open_output(Process& process) {
  if (!settings_.log_folder.empty()) {
    const std::string path = starter_log(settings_.log_folder, process.hosts.front());
    Fd log = RANKD_TRY(open_file(path, O_WRONLY | O_CREAT | O_APPEND));
    process.log_offset = static_cast<size_t>(lseek(log.get(), 0, SEEK_END));
    return log;
  }
  if (!settings_.on_output) return open_file("/dev/null", O_WRONLY);
  FdPair pipe = RANKD_TRY(make_pipe());
  process.output.emplace(loop_, std::move(pipe.read), [this, &process] { read_output(process); });
  return std::move(pipe.write);
}

// One read takes all that a pipe can hold.
void StarterProcesses::read_output(Process& process) const {
  std::array<char, 64 << 10> block;
  const ssize_t count = read(process.output->fd().get(), block.data(), block.size());
  if (count == 0) process.output.reset();
  if (count <= 0) return;
  const std::string_view text(block.data(), static_cast<size_t>(count));
  process.tail += text;
  if (process.tail.size() > kLongestTail) process.tail.erase(0, process.tail.size() - kLongestTail);
  settings_.on_output(process.hosts.front(), text);
}

bool StarterProcesses::is_starter(pid_t pid) const {
  return std::ranges::count(processes_, pid, &Process::pid) > 0;
}

const StarterProcesses::Process* StarterProcesses::find(const std::string& host) const {
  const auto found = std::ranges::find_if(
      processes_, [&](const Process& each) { return std::ranges::count(each.hosts, host) > 0; });
  return found == processes_.end() ? nullptr : &*found;
}

void StarterProcesses::give_up(const std::string& host) {
  for (Process& process : processes_) {
    if (std::ranges::count(process.hosts, host) == 0) continue;
    process.input = Fd();
    process.kill_timer.emplace(loop_, [pid = process.pid] { kill(-pid, SIGKILL); });
    process.kill_timer->start(std::chrono::seconds(kSecondsForOthers));
  }
}

std::string StarterProcesses::words_from(const std::string& host) const {
  const Process* process = find(host);
  if (process == nullptr) return "";
  if (settings_.log_folder.empty()) return last_words(process->tail);
  const std::string log =
      read_file(starter_log(settings_.log_folder, process->hosts.front())).value_or("");
  return last_words(std::string_view(log).substr(std::min(process->log_offset, log.size())));
}

void StarterProcesses::handle_exit(Process& process) {
  process.exit.reset();
  process.input = Fd();
  if (on_ended_) {
    finish_if_all_ended();
    return;
  }
  if (process.output) read_output(process);
  siginfo_t status{};
  waitid(P_PID, process.pid, &status, WEXITED | WNOWAIT);
  settings_.on_exit(process.hosts, describe_starter_exit(process.program, status) +
                                       words_from(process.hosts.front()));
}

void StarterProcesses::end(const std::function<bool(const std::string&)>& is_up, Task on_ended) {
  settings_.on_exit = [](const auto& /*hosts*/, const std::string& /*how*/) {};
  on_ended_ = std::move(on_ended);
  for (Process& process : processes_) {
    process.input = Fd();
    process.seconds_until_signal =
        std::ranges::any_of(process.hosts, is_up) ? kSecondsForHostsUp : kSecondsForOthers;
  }
  straggler_timer_.repeat(std::chrono::seconds(1));
  finish_if_all_ended();
}

// A starter whose time is up gets SIGTERM, and SIGKILL a second later. After another second it is
// no longer waited for.
void StarterProcesses::signal_stragglers() {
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
  straggler_timer_.stop();
  std::exchange(on_ended_, nullptr)();
}

}  // namespace rankd
