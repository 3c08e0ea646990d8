#include "lib/launch/tree/starter_processes.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/tree/introduction.h"

namespace rankd {
namespace {

constexpr int kSecondsForHostsUp = 5;
constexpr int kSecondsForOthers = 1;
constexpr size_t kLongestTail = 4096;
// A shorter line of output may be part of the input by chance, and is too short to give a key away.
constexpr size_t kLongestCoincidence = 16;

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
  FdPair output = RANKD_TRY(make_pipe());
  const FdPair input = RANKD_TRY(make_pipe());
  // An empty pipe has room for all of the input, so this does not block.
  write_all(input.write.get(), settings_.input);
  Child child = RANKD_TRY(run_starter(command, environment, input.read.get(), output.write.get()));
  process.pid = child.pid;
  process.output.emplace(loop_, std::move(output.read), [this, &process] { read_output(process); });
  process.exit.emplace(loop_, child.pidfd.release_fd(), [this, &process] { handle_exit(process); });
  processes_.splice(processes_.end(), added);
  return {};
}

// One read takes all that a pipe can hold.
void StarterProcesses::read_output(Process& process) const {
  std::array<char, 64 << 10> block;
  const ssize_t count = read(process.output->fd().get(), block.data(), block.size());
  if (count == 0) process.output.reset();
  if (count <= 0) return;
  const std::string_view text(block.data(), static_cast<size_t>(count));
  // Only whole lines are looked at, beginning with the one that the last read left unfinished.
  size_t line = process.tail.rfind('\n') + 1;
  process.tail += text;
  for (size_t end = 0; (end = process.tail.find('\n', line)) != std::string::npos; line = end + 1) {
    if (const auto key = find_member_key(std::string_view(process.tail).substr(line, end - line)))
      settings_.on_member_key(*key);
  }
  if (process.tail.size() > kLongestTail) process.tail.erase(0, process.tail.size() - kLongestTail);
  if (settings_.on_output) settings_.on_output(process.hosts.front(), text);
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
    process.kill_timer.emplace(loop_, [pid = process.pid] { kill(-pid, SIGKILL); });
    process.kill_timer->start(std::chrono::seconds(kSecondsForOthers));
  }
}

std::string StarterProcesses::words_from(const std::string& host) const {
  const Process* process = find(host);
  if (process == nullptr) return "";
  // A terminal or a login file may echo the input, whose secrets must stay out of messages.
  std::string words;
  for (const std::string_view line : split(process->tail, '\n')) {
    const bool is_echo = line.size() > kLongestCoincidence && settings_.input.contains(trim(line));
    if (!is_echo) words.append(line).append("\n");
  }
  return last_words(words);
}

void StarterProcesses::handle_exit(Process& process) {
  process.exit.reset();
  if (process.output) read_output(process);
  process.output.reset();
  if (on_ended_) {
    finish_if_all_ended();
    return;
  }
  siginfo_t status{};
  waitid(P_PID, process.pid, &status, WEXITED | WNOWAIT);
  settings_.on_exit(process.hosts, describe_starter_exit(process.program, status) +
                                       words_from(process.hosts.front()));
}

void StarterProcesses::end(const std::function<bool(const std::string&)>& is_up, Task on_ended) {
  settings_.on_exit = [](const auto& /*hosts*/, const std::string& /*how*/) {};
  on_ended_ = std::move(on_ended);
  for (Process& process : processes_) {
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
