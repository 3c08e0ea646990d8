#include "lib/launch/personal/daemon_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/launch/personal/notify_socket.h"

namespace rankd {
namespace {

constexpr int64_t kStartLimitMs = 60'000;
constexpr int64_t kKillLimitMs = 10'000;
constexpr int64_t kReapLimitMs = 200;

struct Starting {
  const DaemonFiles* files;
  Process process;
  // Where this run's part of the log begins.
  size_t log_offset;
};

Result<> spawn_daemon(const DaemonFiles& files, const Environment& environment,
                      std::vector<Starting>& starting) {
  const Fd log = RANKD_TRY(open_file(files.log(), O_WRONLY | O_CREAT | O_APPEND));
  const auto log_offset = static_cast<size_t>(lseek(log.get(), 0, SEEK_END));
  const Fd null = RANKD_TRY(open_file("/dev/null", O_RDONLY));
  const std::string program = sibling_program(files.program);
  Child child = RANKD_TRY(spawn({.paths = {program},
                                 .argv = {program, "--config", files.config()},
                                 .environment = environment.entries(),
                                 .fds = {null.get(), log.get(), log.get()},
                                 .group = SpawnRequest::Group::kOwnSession}));
  starting.push_back({&files, {child.pid, std::move(child.pidfd)}, log_offset});
  return replace_file(files.pid_file(), fmt::format("{}\n", child.pid));
}

Failure start_failure(const Starting& daemon, std::string_view what) {
  const std::string log = read_file(daemon.files->log()).value_or("");
  std::string_view last =
      trim(std::string_view(log).substr(std::min(daemon.log_offset, log.size())));
  last.remove_prefix(last.rfind('\n') + 1);
  return fail_as(ErrorKind::kSystem, "{} {}; {} ends with: {}", daemon.files->program, what,
                 daemon.files->log(), last.empty() ? "(nothing)" : last);
}

// Takes each daemon out of `starting` as it becomes ready.
Result<> await_ready(const NotifySocket& notify, std::vector<Starting>& starting) {
  Deadline deadline(kStartLimitMs);
  while (!starting.empty()) {
    std::vector<pollfd> watched{{.fd = notify.fd(), .events = POLLIN}};
    for (const Starting& daemon : starting) {
      watched.push_back({.fd = daemon.process.pidfd.get(), .events = POLLIN});
    }
    if (poll(watched.data(), watched.size(), deadline.remaining_ms()) == 0) {
      return start_failure(starting.front(), "did not become ready");
    }
    for (size_t index = 0; index < starting.size(); ++index) {
      if (watched[index + 1].revents != 0) return start_failure(starting[index], "did not start");
    }
    while (const std::optional<pid_t> pid = notify.next_ready()) {
      std::erase_if(starting, [&](const Starting& daemon) { return daemon.process.pid == *pid; });
      deadline = Deadline(kStartLimitMs);
    }
  }
  return {};
}

Result<> spawn_and_await(const std::string& cluster, std::span<const DaemonFiles> daemons,
                         std::vector<Starting>& starting) {
  const NotifySocket notify = RANKD_TRY(NotifySocket::open());
  Environment environment = Environment::of_this_process();
  notify.advertise_in(environment);
  environment.set(kClusterVariable, cluster);
  for (const DaemonFiles& files : daemons) RANKD_TRY(spawn_daemon(files, environment, starting));
  return await_ready(notify, starting);
}

bool await_exit(const Process& process, const Deadline& deadline) {
  pollfd ended{.fd = process.pidfd.get(), .events = POLLIN};
  return poll(&ended, 1, deadline.remaining_ms()) > 0;
}

// Whatever was read of the pid since its start time was read is true of the process returned.
std::optional<Process> hold(pid_t pid, uint64_t start_ticks) {
  Result<Pidfd> pidfd = Pidfd::open(pid, start_ticks);
  if (!pidfd) return std::nullopt;
  return Process{pid, std::move(*pidfd)};
}

// Another user's process is never ours, whatever it calls itself. Root could read it, too.
std::string read_own_process_file(pid_t pid, std::string_view name) {
  const std::string path = fmt::format("/proc/{}/{}", pid, name);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) return "";
  return read_file(path).value_or("");
}

// A process that was killed a moment ago may not have run since.
bool is_doomed(pid_t pid) {
  const std::optional<ProcessState> state = read_process_state(pid);
  if (!state || state->dying) return true;
  const std::string status = read_own_process_file(pid, "status");
  const auto words = split_words(status);
  const auto label = std::ranges::find(words, "ShdPnd:");
  if (std::distance(label, words.end()) < 2) return false;
  return (parse_number<uint64_t>(label[1], 16).value_or(0) >> (SIGKILL - 1) & 1) != 0;
}

// A dying daemon keeps its lock and its port until its last thread has gone.
void outwait_if_doomed(const DaemonFiles& files) {
  const auto pid = parse_number<pid_t>(trim(read_file(files.pid_file()).value_or("")));
  const std::optional<ProcessState> state = read_process_state(pid.value_or(0));
  if (!state || !is_doomed(*pid)) return;
  if (const auto process = hold(*pid, state->start_ticks)) {
    await_exit(*process, Deadline(kKillLimitMs));
  }
}

}  // namespace

Result<> start_daemons(const std::string& cluster, std::span<const DaemonFiles> daemons) {
  std::vector<Starting> starting;
  Result<> result = spawn_and_await(cluster, daemons, starting);
  for (const Starting& daemon : starting) {
    signal_pidfd(daemon.process.pidfd, SIGKILL);
    await_exit(daemon.process, Deadline(kKillLimitMs));
    unlink(daemon.files->pid_file().c_str());
  }
  return result;
}

std::map<std::string, Process> find_daemons(std::span<const DaemonFiles> daemons) {
  std::map<std::string, std::string, std::less<>> program_of_config;
  for (const DaemonFiles& files : daemons) {
    outwait_if_doomed(files);
    program_of_config[files.config()] = files.program;
  }
  std::map<std::string, Process> found;
  for (const pid_t pid : list_processes()) {
    const std::optional<ProcessState> state = read_process_state(pid);
    const std::string command = read_own_process_file(pid, "cmdline");
    const std::vector<std::string_view> words = split(command, '\0');
    if (!state || words.size() < 3 || words[1] != "--config") continue;
    const auto wanted = program_of_config.find(words[2]);
    if (wanted == program_of_config.end() || split(words[0], '/').back() != wanted->second)
      continue;
    // Until its exec, a daemon's child has the same command line.
    if (read_own_process_file(state->parent, "cmdline") == command) continue;
    if (auto process = hold(pid, state->start_ticks)) {
      found.emplace(wanted->first, std::move(*process));
    }
  }
  return found;
}

std::vector<Process> find_cluster_processes(const std::string& cluster) {
  const std::string variable = fmt::format("{}={}", kClusterVariable, cluster);
  struct Seen {
    pid_t pid;
    uint64_t start_ticks;
  };
  std::vector<Seen> members;
  std::multimap<pid_t, Seen> others_by_parent;
  for (const pid_t pid : list_processes()) {
    const std::optional<ProcessState> state = read_process_state(pid);
    if (!state || pid == getpid()) continue;
    const std::string environment = read_own_process_file(pid, "environ");
    if (std::ranges::count(split(environment, '\0'), variable) > 0) {
      members.push_back({pid, state->start_ticks});
    } else if (!environment.empty() || !read_own_process_file(pid, "cmdline").empty()) {
      others_by_parent.emplace(state->parent, Seen{pid, state->start_ticks});
    }
  }
  std::vector<Process> held;
  for (size_t index = 0; index < members.size(); ++index) {
    const auto [pid, start_ticks] = members[index];
    while (const auto child = others_by_parent.extract(pid)) members.push_back(child.mapped());
    if (auto process = hold(pid, start_ticks)) held.push_back(std::move(*process));
  }
  return held;
}

Result<> end_processes(std::span<const Process> processes, int signal, int64_t grace_ms) {
  for (const Process& process : processes) signal_pidfd(process.pidfd, signal);
  const Deadline grace(grace_ms);
  for (const Process& process : processes) {
    if (!await_exit(process, grace)) signal_pidfd(process.pidfd, SIGKILL);
  }
  const Deadline after_kill(kKillLimitMs);
  for (const Process& process : processes) {
    if (await_exit(process, after_kill)) continue;
    return fail_as(ErrorKind::kSystem, "process {} does not end, even after SIGKILL", process.pid);
  }
  // Until init has reaped them they are still listed, and nothing announces that.
  Deadline reaping(kReapLimitMs);
  for (const Process& process : processes) {
    while (signal_pidfd(process.pidfd, 0) && reaping.back_off()) {
    }
  }
  return {};
}

}  // namespace rankd
