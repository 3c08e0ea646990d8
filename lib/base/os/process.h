// What the kernel knows of processes and of this machine.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/base/sets/id_set.h"

namespace rankd {

struct Credentials {
  uid_t uid = 0;
  gid_t gid = 0;
  // The supplementary groups, in ascending order.
  std::vector<gid_t> groups;

  static Credentials of_this_process();
  bool operator==(const Credentials&) const = default;
};

// The part of /proc/PID/stat that we use.
struct ProcessState {
  char state = '?';
  pid_t parent = 0;
  pid_t group = 0;
  // The process has begun to exit or to dump core.
  bool dying = false;
  uint32_t threads = 0;
  // When the process started. It tells this process from a later one with the same pid.
  uint64_t start_ticks = 0;
  // The process's user and system time, including that of the children that it has waited for.
  uint64_t cpu_ticks = 0;
  uint64_t resident_pages = 0;
};

// A state's letter in words: "running", "waiting for I/O", "suspended" or "sleeping".
const char* activity_of(char state);

std::optional<ProcessState> read_process_state(pid_t pid);
std::optional<ProcessState> parse_process_state(std::string_view text);
std::vector<pid_t> list_processes();

// The CPUs on which a process may run. A pid of 0 means the calling thread.
Result<CpuSet> read_affinity(pid_t pid);

std::string host_name();
// An id of the running kernel, which differs between machines and between boots of one.
std::string boot_id();

// `bytes` unguessable bytes, in hexadecimal.
std::string random_hex(size_t bytes);

// A null-ended array that points into `strings`, for exec.
std::vector<char*> c_strings(std::vector<std::string>& strings);

// Executes `program` in place of this process. Any thread may call this while other threads run.
// Returns only on failure.
void replace_process(const std::string& program, char* const* argv);

}  // namespace rankd
