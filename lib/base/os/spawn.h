// Starts a program without copying this process's memory, and shapes it before its first
// instruction. libuv's spawn forks, and cannot bind.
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

struct SpawnRequest {
  enum class Group { kOwnProcessGroup, kOwnSession };
  // The stop needs ptrace, which a site may forbid.
  enum class Stop { kNo, kIfAllowed, kRequired };

  // The files to execute. They are tried in order, as a shell tries the folders of PATH.
  std::vector<std::string> paths;
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  std::string directory = "/";
  // The child's descriptor i is a copy of fds[i], or closed for -1. It has no others.
  std::vector<int> fds;
  Group group = Group::kOwnProcessGroup;
  // The kernel kills the child when the calling thread ends.
  bool dies_with_parent = false;
  // The child stops before its program's first instruction, as if by SIGSTOP. A debugger can attach
  // to it there, and SIGCONT lets it run.
  Stop stop_on_exec = Stop::kNo;
  // Under Yama, the caller's other descendants may attach to the child, as a debugger does.
  bool lets_siblings_trace = false;
  // Its stdin becomes its controlling terminal. It must have its own session.
  bool takes_terminal = false;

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

// Returns once the child has called exec. Fails with kNotFound only if no path exists. All signals
// have their default action in the child, and none is blocked.
Result<Child> spawn(SpawnRequest request);

// Where to look for a rank's program: the folders of `search_path`, and then the working directory.
std::vector<std::string> program_paths(const std::string& program, std::string_view search_path);

// The PATH for starters and other helpers: the absolute folders of the one in `environment`, or the
// system's if it has none. Anyone may have put a file in the working directory, to which an empty
// or relative entry leads.
std::string helper_search_path(const Environment& environment);

// Where to look for a helper. A name with a slash is the user's own choice, and stands as it is.
std::vector<std::string> helper_paths(const std::string& program, const Environment& environment);

// The limits that ranks inherit from rankrun, by the names in ResourceLimit.
const std::vector<std::pair<std::string_view, int>>& inherited_limits();

}  // namespace rankd
