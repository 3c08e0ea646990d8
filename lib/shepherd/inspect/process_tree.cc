#include "lib/shepherd/inspect/process_tree.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

std::string read_proc_file(pid_t pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

// Apptainer's and Singularity's own processes, outside a container and as its first.
bool is_container_starter(pid_t pid) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"starter", "starter-suid", "appinit", "sinit"});
  return std::ranges::count(kNames, trim(read_proc_file(pid, "comm"))) > 0;
}

// A container's runtime starts these beside the program, to mount its image.
bool serves_files(pid_t pid) {
  const std::string name = read_proc_file(pid, "comm");
  return name.starts_with("squashfuse") || name.starts_with("fuse-overlayfs") ||
         name.starts_with("fuse2fs");
}

bool only_waits_for_children(pid_t pid) {
  // A shell may also be reading a child's output.
  if (is_shell(pid) || is_container_starter(pid)) return true;
  const long call = parse_number<long>(split(read_proc_file(pid, "syscall"), ' ')[0]).value_or(-1);
  return call == SYS_wait4 || call == SYS_waitid || call == SYS_rt_sigsuspend;
}

// A process whose main thread has ended shows as a zombie too, but has other threads.
bool is_zombie(const ProcessState& process) { return process.state == 'Z' && process.threads <= 1; }

}  // namespace

ProcessTree::ProcessTree(const std::vector<pid_t>& processes) {
  const pid_t shepherd = getpid();
  for (const pid_t pid : processes) {
    const std::optional<ProcessState> state = read_process_state(pid);
    if (!state) continue;
    states_[pid] = *state;
    // An orphan is still in the process group of the rank that it came from.
    const bool is_orphan = state->parent == shepherd && state->group != pid;
    children_.emplace(is_orphan ? state->group : state->parent, pid);
  }
}

std::vector<pid_t> ProcessTree::family_of(pid_t rank) const {
  if (!states_.contains(rank)) return {};
  std::vector<pid_t> family{rank};
  for (size_t next = 0; next < family.size(); ++next) {
    for (auto [child, end] = children_.equal_range(family[next]); child != end; ++child) {
      if (child->second != rank) family.push_back(child->second);
    }
  }
  return family;
}

pid_t ProcessTree::real_program_of(pid_t rank) const {
  const std::vector<pid_t> family = family_of(rank);
  if (family.size() <= 1) return rank;
  const auto with_mpi = std::ranges::find_if(
      family, [](pid_t pid) { return !find_mpi_library(read_maps(pid)).empty(); });
  if (with_mpi != family.end()) return *with_mpi;
  for (pid_t program = rank;;) {
    // In `solver | tee log`, pick the solver: it has used more CPU time, or was started first.
    std::optional<pid_t> busiest;
    for (auto [entry, end] = children_.equal_range(program); entry != end; ++entry) {
      const ProcessState& child = state_of(entry->second);
      if (is_zombie(child) || entry->second == rank || serves_files(entry->second)) continue;
      if (!busiest || child.cpu_ticks > state_of(*busiest).cpu_ticks) busiest = entry->second;
    }
    if (!busiest || !only_waits_for_children(program)) return program;
    program = *busiest;
  }
}

std::vector<pid_t> list_threads(pid_t pid) {
  std::vector<pid_t> threads;
  for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid))) {
    if (const auto thread = parse_number<pid_t>(name)) threads.push_back(*thread);
  }
  return threads;
}

pid_t first_live_thread(pid_t pid) {
  const auto is_live = [](pid_t id) {
    const std::optional<ProcessState> thread = read_process_state(id);
    return thread && thread->state != 'Z';
  };
  if (is_live(pid)) return pid;
  const std::vector<pid_t> threads = list_threads(pid);
  const auto found = std::ranges::find_if(threads, is_live);
  return found == threads.end() ? pid : *found;
}

std::string read_maps(pid_t pid) { return read_proc_file(first_live_thread(pid), "maps"); }

std::string find_mpi_library(const std::string& maps) {
  // libmpir is a library of big numbers.
  for (const std::string_view start : {"/libmpi.", "/libmpich", "/libmpi_", "/libmpi-"}) {
    const size_t at = maps.find(start);
    if (at != std::string::npos) return maps.substr(at + 1, maps.find_first_of(" \n", at) - at - 1);
  }
  return {};
}

bool is_shell(pid_t pid) {
  constexpr auto kShells = std::to_array<std::string_view>(
      {"sh", "bash", "dash", "zsh", "ksh", "ksh93", "csh", "tcsh", "busybox"});
  std::error_code unreadable;
  const std::string program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), unreadable).filename();
  return std::ranges::count(kShells, program) > 0;
}

std::string read_status_field(pid_t id, std::string_view name) {
  const std::string status = read_proc_file(id, "status");
  for (const std::string_view line : split(status, '\n')) {
    const size_t colon = line.find(':');
    if (line.substr(0, colon) == name) return std::string(trim(line.substr(colon + 1)));
  }
  return {};
}

}  // namespace rankd
