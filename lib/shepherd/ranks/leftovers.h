// Removes what a job leaves behind. The shepherd is a subreaper, so every process of the job whose
// parent is gone becomes its child, however it was detached.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rankd {

// Calls `on_status` with each pending wait status of children and traced threads. It stops at the
// first exit of a process that `is_rank`, which Ranks reaps. Returns whether any child is left.
bool reap_children(const std::function<bool(pid_t)>& is_rank,
                   const std::function<void(pid_t, int status)>& on_status);

// LLVM's and Intel's OpenMP runtimes keep a file for each process in /dev/shm, which stays if the
// process is killed. Call this before reaping `pid`, while no other process can have its number.
void remove_openmp_file(pid_t pid);

std::vector<pid_t> list_children();

// Kills this process's children, except the `spared` ones. Their own children are then reparented
// to this process. Returns false if there was no child that could be killed.
bool kill_children(const std::function<bool(pid_t)>& spared);

// Cleans up after a shepherd that was killed. It kills this user's processes whose environment has
// the job's namespace and `folder`, and waits for them to end.
void kill_job_processes(std::string_view name_space, std::string_view folder);

// Empties the user's part of the job folder, and removes the scratch folder if it is ours.
void remove_job_files(const std::string& folder, const std::string& scratch);

}  // namespace rankd
