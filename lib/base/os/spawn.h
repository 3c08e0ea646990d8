// Starts a program without copying this process's memory, and sets its CPUs, memory policy and
// limits before its first instruction. libuv's uv_spawn() would fork, and cannot bind a child.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/fd.h"
#include "lib/base/os/pidfd.h"
#include "lib/base/sets/id_set.h"

namespace rankd {

// Describes the program to start, and the state in which it starts.
struct SpawnRequest {
  enum class Group { kOwnProcessGroup, kOwnSession };
  // Whether to stop the child at exec. Stopping needs ptrace, which a site may forbid.
  enum class Stop { kNo, kIfAllowed, kRequired };

  // The files to execute. They are tried in order, as a shell tries the folders of PATH.
  std::vector<std::string> paths;
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  std::string directory = "/";
  // The child's descriptor i is a copy of fds[i], or is closed if fds[i] is -1. The child inherits
  // no other descriptor.
  std::vector<int> fds;
  Group group = Group::kOwnProcessGroup;
  // The kernel kills the child when the calling thread ends.
  bool dies_with_parent = false;
  // The child stops before its program's first instruction, as if by SIGSTOP. A debugger can attach
  // to it there, and SIGCONT lets it run.
  Stop stop_on_exec = Stop::kNo;
  // Under Yama, the caller's other descendants may attach to the child, as a debugger does.
  bool lets_siblings_trace = false;
  // The child's stdin becomes its controlling terminal. This requires Group::kOwnSession.
  bool takes_terminal = false;
  // As with execvp(), /bin/sh runs an executable text file that has no "#!" line.
  bool runs_plain_scripts = false;
  std::vector<int> ignored_signals;

  // The CPUs to bind the child to. With none, it inherits the caller's mask. The spawn fails unless
  // the kernel gives exactly these.
  CpuSet cpus;
  // One of the kernel's MPOL_ modes. With 0, the child inherits the caller's memory policy.
  int memory_policy = 0;
  NumaSet memory_nodes;
  std::optional<mode_t> umask;
  // Soft limits by RLIMIT_ number, each lowered to the hard limit.
  std::vector<std::pair<int, rlim_t>> limits;
};

struct Child {
  pid_t pid = 0;
  Pidfd pidfd;
  // The child's CPU mask, as the kernel reported it just before exec.
  CpuSet cpus;
};

// Returns once the child has called exec. Fails with kNotFound only if the program or its
// interpreter does not exist. No signal is blocked in the child, and all but `ignored_signals` have
// their default action.
Result<Child> spawn(SpawnRequest request);

// Where to look for a rank's program: the folders of `search_path`, and then the working directory.
std::vector<std::string> program_paths(const std::string& program, std::string_view search_path);

// The PATH in which to look for ssh, srun and other helper programs: the absolute folders of the
// PATH in `environment`, or the system's default if there are none. Empty and relative entries are
// dropped, because they lead to the working directory, where anyone may have put a file.
std::string helper_search_path(const Environment& environment);

// The paths to try for a helper program. A name with a slash is the user's own choice, and is
// returned unchanged.
std::vector<std::string> helper_paths(const std::string& program, const Environment& environment);

// The limits that ranks inherit from rankrun, by the names in ResourceLimit.
const std::vector<std::pair<std::string_view, int>>& inherited_limits();

}  // namespace rankd
