#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/os/process.h"

namespace rankd {

// A snapshot of this host's processes, from which the shepherd tells which ones belong to a rank.
class ProcessTree {
 public:
  // A tree of only some processes is quicker to read.
  explicit ProcessTree(const std::vector<pid_t>& processes = list_processes());

  // The rank's process first, then its descendants, including orphans that the shepherd has
  // adopted. Empty if the rank is gone.
  std::vector<pid_t> family_of(pid_t rank) const;
  // The process that does the rank's work, below any wrapper scripts. This is the first of
  // family_of() that has loaded an MPI library, or else the first that does more than wait for a
  // child.
  pid_t real_program_of(pid_t rank) const;
  const ProcessState& state_of(pid_t pid) const { return states_.at(pid); }

 private:
  std::map<pid_t, ProcessState> states_;
  std::multimap<pid_t, pid_t> children_;
};

std::vector<pid_t> list_threads(pid_t pid);
// Returns `pid`, or the id of another thread if the main thread has ended while others still run.
pid_t first_live_thread(pid_t pid);

// The text of /proc/PID/maps, which lists the files that the process has loaded.
std::string read_maps(pid_t pid);
// The file name of the MPI library among those files, or an empty string.
std::string find_mpi_library(const std::string& maps);

bool is_shell(pid_t pid);

// One field of /proc/ID/status, for a process or a thread. Empty if the process or thread is gone.
std::string read_status_field(pid_t id, std::string_view name);

}  // namespace rankd
