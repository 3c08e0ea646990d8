#pragma once

#include <optional>
#include <string>

#include "lib/base/os/environment.h"

namespace rankd {

inline constexpr const char* kSocketVariable = "RANKD_SOCKET";

// Returns $RANKD_SOCKET, or else the system's socket if this machine is configured as a node. It
// does not check that a daemon listens there: a cluster that is down is an error to report, not a
// reason to run somewhere else.
std::optional<std::string> find_cluster_socket(const Environment& environment);

}  // namespace rankd
