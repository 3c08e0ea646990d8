// The host on which a personal cluster's daemons run. The cluster's folder may be shared, but its
// processes, sockets and FIFOs can be found only there.
#pragma once

#include <span>
#include <string>

#include "lib/launch/personal/daemon_process.h"

namespace rankd {

// Fails if the folder records another host.
Result<> check_home_host(const std::string& cluster);
Result<> record_home_host(const std::string& cluster);
void forget_home_host(const std::string& cluster);

struct DaemonState {
  DaemonFiles files;
  std::string state_dir;
};

// Fails if one of these state folders is locked by a daemon that cannot be found here. That covers
// a folder that records no host, provided that its file system shows other hosts' locks.
Result<> check_no_hidden_daemon(std::span<const DaemonState> daemons);

}  // namespace rankd
