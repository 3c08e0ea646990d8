// How rankctl finds the rankruns on this host that use no standing cluster. Each listens on a name
// in the abstract socket namespace, which takes no file and goes with its process.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

struct LocalRun {
  // It starts with a null character.
  std::string address;
  uid_t uid = 0;
  // rankrun's pid, which is also the number of its first job.
  pid_t pid = 0;
};

Result<Fd> listen_as_local_run();

// The caller's own, or everyone's for root, by their pids. Anyone can take any name, so a run is
// what its name says only if the kernel says so of its socket.
std::vector<LocalRun> find_local_runs();

}  // namespace rankd
