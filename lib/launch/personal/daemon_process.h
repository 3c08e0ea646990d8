// The processes of a personal cluster on this machine: starting, finding and ending them. Each is
// held by a pidfd, so a signal can never reach a later process with the same pid.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/base/os/pidfd.h"

namespace rankd {

// Holds the cluster's folder. Every process of the cluster inherits it, so that `rankctl down`
// finds even those that have outlived their parent.
inline constexpr std::string_view kClusterVariable = "RANKD_PERSONAL_CLUSTER";

struct Process {
  pid_t pid = 0;
  Pidfd pidfd;
};

// One daemon, as files under the cluster's folder: STEM.toml, STEM.pid and STEM.log.
struct DaemonFiles {
  // "rankctld" or "rankd".
  std::string program;
  std::string folder;

  std::string config() const { return folder + "/" + program + ".toml"; }
  std::string pid_file() const { return folder + "/" + program + ".pid"; }
  std::string log() const { return folder + "/" + program + ".log"; }
};

// Starts the daemons together, each in a session of its own, and returns when all have said that
// they are ready. On a failure it kills the daemons that have not.
Result<> start_daemons(const std::string& cluster, std::span<const DaemonFiles> daemons);

// The live daemons among these, by the path of their configuration. They are recognised by their
// owner and command line: a pid file may be stale.
std::map<std::string, Process> find_daemons(std::span<const DaemonFiles> daemons);

// The processes that have kClusterVariable set to `cluster`, and all of their descendants.
std::vector<Process> find_cluster_processes(const std::string& cluster);

// Sends `signal`, and SIGKILL to the processes that outlast the grace period. Fails if one survives
// SIGKILL too.
Result<> end_processes(std::span<const Process> processes, int signal, int64_t grace_ms);

}  // namespace rankd
