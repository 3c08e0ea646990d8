#include "lib/base/os/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csignal>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/os/exec_failure.h"
#include "lib/base/os/new_system_calls.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals_blocked.h"

namespace rankd {
namespace {

// A CPU or NUMA mask as the kernel takes it. 8,192 is the most that Linux is built for.
class Mask {
 public:
  static constexpr uint32_t kBits = 8192;

  Mask() = default;
  explicit Mask(const RangeSet& set) {
    for (const IdRange& range : set.ranges()) {
      for (uint32_t bit = range.first; bit <= range.last && bit < kBits; ++bit) {
        words_[bit / kWordBits] |= 1UL << bit % kWordBits;
      }
    }
  }

  CpuSet cpus() const {
    CpuSet cpus;
    for (uint32_t word = 0; word < words_.size(); ++word) {
      for (unsigned long rest = words_[word]; rest != 0; rest &= rest - 1) {
        cpus.insert(OsCpu(word * kWordBits + std::countr_zero(rest)));
      }
    }
    return cpus;
  }

  unsigned long* words() { return words_.data(); }
  bool operator==(const Mask&) const = default;

 private:
  static constexpr uint32_t kWordBits = 8 * sizeof(unsigned long);
  std::array<unsigned long, kBits / kWordBits> words_{};
};

enum class Step { kPrepare, kEnterDirectory, kBindCpus, kCheckCpus, kBindMemory, kTrace, kExec };

// The data that the parent shares with the child. Until its exec, the child runs in the parent's
// memory while the parent is suspended. The child may only make system calls, and stores its
// results here.
struct Shared {
  SpawnRequest& request;
  std::vector<char*> argv = c_strings(request.argv);
  std::vector<char*> environment = c_strings(request.environment);
  Mask wanted_cpus{request.cpus};
  Mask memory_nodes{request.memory_nodes};
  pid_t parent = getpid();

  Mask cpus;
  bool is_traced = false;
  Step step = Step::kPrepare;
  int error_number = 0;
};

// Closes the descriptors from `first` up on kernels before 5.9, which lack close_range. readdir()
// cannot be used, because it allocates memory.
bool close_listed_descriptors(int first) {
  // Free one descriptor for the folder, in case the process is at its limit.
  close(first);
  const Fd folder(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  alignas(dirent64) std::array<char, 4096> entries;
  for (;;) {
    const long size = syscall(SYS_getdents64, folder.get(), entries.data(), entries.size());
    if (size <= 0) return size == 0;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      const int fd = parse_number<int>(entry->d_name).value_or(-1);
      if (fd >= first && fd != folder.get()) close(fd);
      at += entry->d_reclen;
    }
  }
}

bool arrange_descriptors(std::vector<int>& fds) {
  const int count = static_cast<int>(fds.size());
  // First move the sources above the target range, since one descriptor's source may be another's
  // target.
  for (int& fd : fds) {
    if (fd < 0 || fd >= count) continue;
    fd = fcntl(fd, F_DUPFD, count);
    if (fd < 0) return false;
  }
  for (int place = 0; place < count; ++place) {
    if (fds[place] < 0) close(place);
    if (fds[place] >= 0 && dup2(fds[place], place) < 0) return false;
  }
  // OpenPMIx opens descriptors without close-on-exec.
  return syscall(SYS_close_range, count, ~0U, 0) == 0 || close_listed_descriptors(count);
}

bool prepare(Shared& shared) {
  SpawnRequest& request = shared.request;
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  for (const int signal : request.ignored_signals) std::signal(signal, SIG_IGN);
  if ((request.group == SpawnRequest::Group::kOwnSession ? setsid() : setpgid(0, 0)) < 0) {
    return false;
  }
  if (request.dies_with_parent &&
      (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != shared.parent)) {
    return false;
  }
  if (!arrange_descriptors(request.fds)) return false;
  if (request.takes_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return false;
  // The call fails on a kernel without Yama, where it is not needed.
  if (request.lets_siblings_trace) prctl(PR_SET_PTRACER, shared.parent);
  if (request.umask) umask(*request.umask);
  for (const auto& [resource, soft] : request.limits) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = std::min(soft, limit.rlim_max);
    if (setrlimit(resource, &limit) != 0) return false;
  }

  shared.step = Step::kEnterDirectory;
  if (chdir(request.directory.c_str()) != 0) return false;
  shared.step = Step::kBindCpus;
  const bool binds = !request.cpus.empty();
  const auto read_mask = [&] {
    return syscall(SYS_sched_getaffinity, 0, sizeof(Mask), shared.cpus.words()) >= 0;
  };
  if (!read_mask()) return false;
  // Some sandboxes refuse every binding, and unbound ranks must still run there.
  if (binds && shared.cpus != shared.wanted_cpus &&
      (syscall(SYS_sched_setaffinity, 0, sizeof(Mask), shared.wanted_cpus.words()) != 0 ||
       !read_mask())) {
    return false;
  }
  // The kernel silently drops CPUs that are offline or outside the cgroup.
  shared.step = Step::kCheckCpus;
  errno = EINVAL;
  if (binds && shared.cpus != shared.wanted_cpus) return false;
  shared.step = Step::kBindMemory;
  if (request.memory_policy != 0 && syscall(SYS_set_mempolicy, request.memory_policy,
                                            shared.memory_nodes.words(), Mask::kBits) != 0) {
    return false;
  }
  // Only a traced process can be stopped between exec and its first instruction.
  shared.step = Step::kTrace;
  shared.is_traced = request.stop_on_exec != SpawnRequest::Stop::kNo &&
                     ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0;
  return shared.is_traced || request.stop_on_exec != SpawnRequest::Stop::kRequired;
}

int run_child(void* argument) {
  Shared& shared = *static_cast<Shared*>(argument);
  int error_number = ENOENT;
  if (prepare(shared)) {
    shared.step = Step::kExec;
    // Any signal would stop a traced child while its tracer is suspended. So block all but the
    // SIGTRAP that exec raises. leave_stopped() unblocks the others.
    sigset_t blocked;
    sigemptyset(&blocked);
    if (shared.is_traced) {
      sigfillset(&blocked);
      sigdelset(&blocked, SIGTRAP);
    }
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    for (const std::string& path : shared.request.paths) {
      execve(path.c_str(), shared.argv.data(), shared.environment.data());
      const int failure = errno;
      // Treat a folder of PATH that we may not enter as one that lacks the program.
      const bool absent = failure == ENOENT || failure == ENOTDIR ||
                          (shared.request.paths.size() > 1 && access(path.c_str(), F_OK) != 0);
      if (absent) continue;
      error_number = failure;
      if (failure != EACCES) break;
    }
  } else {
    error_number = errno;
  }
  shared.error_number = error_number;
  return 127;
}

// Turns the ptrace stop of a child at its exec into an ordinary stop with no tracer. These calls
// fail only if the child has been killed, which its owner learns by reaping it.
void leave_stopped(pid_t pid) {
  const auto await_stop = [pid] {
    siginfo_t info{};
    while (waitid(P_PID, pid, &info, WSTOPPED | WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
  };
  await_stop();
  const uint64_t no_signals = 0;
  ptrace(PTRACE_SETSIGMASK, pid, sizeof(no_signals), &no_signals);
  ptrace(PTRACE_DETACH, pid, nullptr, long{SIGSTOP});
  await_stop();
}

// The file at which a failed exec has stopped: the first executable one, or else the first at all.
std::optional<std::string> find_refused_file(const SpawnRequest& request) {
  for (const int mode : {X_OK, F_OK}) {
    for (const std::string& path : request.paths) {
      std::string file = std::filesystem::path(request.directory) / path;
      if (!path.empty() && access(file.c_str(), mode) == 0) return file;
    }
  }
  return std::nullopt;
}

Failure explain(const Shared& shared) {
  const SpawnRequest& request = shared.request;
  const auto failure = [&](const std::string& what) {
    return fail_as(ErrorKind::kSystem, "{}",
                   system_failure(shared.error_number, what).error().message);
  };
  switch (shared.step) {
    case Step::kPrepare:
      return failure("cannot prepare a process");
    case Step::kEnterDirectory:
      return failure("cannot enter the directory " + request.directory);
    case Step::kBindCpus:
      return failure("the kernel refused to bind to CPUs " + request.cpus.to_string());
    case Step::kCheckCpus:
      return fail_as(ErrorKind::kSystem,
                     "the kernel allows only CPUs {} of {}; the others are offline or outside the "
                     "cgroup",
                     shared.cpus.cpus().to_string(), request.cpus.to_string());
    case Step::kBindMemory:
      return failure("the kernel refused to bind memory to NUMA nodes " +
                     request.memory_nodes.to_string());
    case Step::kTrace:
      return failure("cannot stop a process on exec, because the kernel refused to trace it");
    case Step::kExec:
      break;
  }
  Error error = system_failure(shared.error_number, "cannot run " + request.argv.front()).error();
  if (const std::optional<std::string> file = find_refused_file(request)) {
    if (const std::string cause = explain_exec_failure(*file, shared.error_number); !cause.empty())
      error.message = fmt::format("cannot run {}: {}", request.argv.front(), cause);
  }
  return Failure(std::move(error));
}

}  // namespace

Result<Child> spawn(SpawnRequest request) {
  constexpr const char* kShell = "/bin/sh";
  // The child renumbers request.fds.
  std::vector<int> given_fds = request.fds;
  Shared shared{request};
  alignas(64) std::array<char, 64 << 10> stack;
  const int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (has_pidfds() ? CLONE_PIDFD : 0);
  // No handler of ours may run in the child, which shares our memory.
  std::optional<SignalsBlocked> blocked(std::in_place);
  int pidfd = -1;
  const pid_t pid = clone(run_child, stack.data() + stack.size(), flags, &shared, &pidfd);
  if (pid < 0) shared.error_number = errno;
  blocked.reset();

  Fd from_clone(pidfd);
  if (shared.error_number != 0) {
    if (pid > 0) waitpid(pid, nullptr, 0);
    if (!request.runs_plain_scripts || shared.error_number != ENOEXEC) return explain(shared);
    const std::string script = find_refused_file(request).value_or("");
    if (!is_text_file(script)) return explain(shared);
    request.fds = std::move(given_fds);
    request.runs_plain_scripts = false;
    request.paths = {kShell};
    request.argv.front() = script;
    request.argv.insert(request.argv.begin(), kShell);
    return spawn(std::move(request));
  }
  if (shared.is_traced) leave_stopped(pid);
  Result<Pidfd> watched = Pidfd::of_child(pid, std::move(from_clone));
  if (watched) return Child{pid, *std::move(watched), shared.cpus.cpus()};
  // Without a pidfd the caller could not learn of the child's end, so do not let the child run.
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  return fail_as(ErrorKind::kSystem, "{}", watched.error().message);
}

std::vector<std::string> program_paths(const std::string& program, std::string_view search_path) {
  if (program.empty() || program.contains('/')) return {program};
  std::vector<std::string> paths;
  for (const std::string_view folder : split(search_path, ':')) {
    if (!folder.empty()) paths.push_back(fmt::format("{}/{}", folder, program));
  }
  paths.push_back("./" + program);
  return paths;
}

std::string helper_search_path(const Environment& environment) {
  std::vector<std::string_view> folders = split(environment.get("PATH").value_or(""), ':');
  std::erase_if(folders, [](std::string_view folder) { return !folder.starts_with('/'); });
  return folders.empty() ? "/usr/bin:/bin" : fmt::to_string(fmt::join(folders, ":"));
}

std::vector<std::string> helper_paths(const std::string& program, const Environment& environment) {
  if (program.empty() || program.contains('/')) return {program};
  const std::string search_path = helper_search_path(environment);
  std::vector<std::string> paths;
  for (const std::string_view folder : split(search_path, ':'))
    paths.push_back(fmt::format("{}/{}", folder, program));
  return paths;
}

const std::vector<std::pair<std::string_view, int>>& inherited_limits() {
  static const std::vector<std::pair<std::string_view, int>> limits{
      {"as", RLIMIT_AS},         {"core", RLIMIT_CORE},   {"cpu", RLIMIT_CPU},
      {"data", RLIMIT_DATA},     {"fsize", RLIMIT_FSIZE}, {"memlock", RLIMIT_MEMLOCK},
      {"nofile", RLIMIT_NOFILE}, {"nproc", RLIMIT_NPROC}, {"rss", RLIMIT_RSS},
      {"stack", RLIMIT_STACK},
  };
  return limits;
}

}  // namespace rankd
