// Lets rankctl find the rankruns on this host that use no standing cluster. Each listens on a name
// in the abstract socket namespace, which needs no file and disappears with its process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// One such rankrun.
struct LocalRun {
  // The abstract socket's address, which starts with a null character.
  std::string address;
  uid_t uid = 0;
  // rankrun's pid, which is also the number of its first job.
  pid_t pid = 0;
};

Result<Fd> listen_as_local_run();

// Lists the caller's own runs, or everyone's for root, in order of pid. Anyone can bind any name,
// so a run is listed only if the kernel confirms the uid and pid in its name.
std::vector<LocalRun> find_local_runs();

}  // namespace rankd
