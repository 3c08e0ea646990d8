// The folders that a run keeps in $TMPDIR and /dev/shm. Their maker removes them, but it can be
// killed first. So it holds a lock on each, which the kernel drops when it dies, and the same
// user's next run removes the folders that nobody holds.
#pragma once

#include <string>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// A new path in `root`, which nobody can guess.
std::string choose_run_folder(const std::string& root);

// Makes the folder at such a path, for this user alone. It counts as abandoned once the returned
// descriptor is closed.
Result<Fd> make_run_folder(const std::string& path);

// /dev/shm if this user can write to it, and otherwise /tmp.
std::string shared_memory_root();

// Removes this user's abandoned folders from temporary_root() and shared_memory_root(). A root with
// so many files that listing it would delay a launch is left to a thread, for which nobody waits.
void remove_abandoned_folders();

struct TemporaryFolder {
  // Makes a folder in temporary_root(), after removing the abandoned ones.
  static Result<TemporaryFolder> make();

  std::string path;
  Fd lock;
};

}  // namespace rankd
