// The temporary folders that a run keeps in $TMPDIR and /dev/shm. The process that makes a folder
// also removes it, but may be killed first. So that process holds a lock on the folder, which the
// kernel releases at its death, and the same user's next run removes every unlocked folder.
#pragma once

#include <string>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Returns an unguessable new path in `root`.
std::string choose_run_folder(const std::string& root);

// Makes and locks a private folder at a path from choose_run_folder(). The folder counts as
// abandoned once the returned descriptor is closed.
Result<Fd> make_run_folder(const std::string& path);

// /dev/shm if this user can write to it, and otherwise temporary_root().
std::string shared_memory_root();

// Removes this user's abandoned folders from temporary_root() and shared_memory_root(). If a root
// has so many files that listing it would delay a launch, a detached thread cleans it.
void remove_abandoned_folders();

// A private folder, and the lock that keeps other runs from removing it.
struct TemporaryFolder {
  // Makes a folder in temporary_root(), after removing the abandoned ones.
  static Result<TemporaryFolder> make();

  std::string path;
  Fd lock;
};

}  // namespace rankd
