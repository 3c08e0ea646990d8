// `rankctl up` and `rankctl down`: one user's cluster, which lives in a folder.
//
//   rankd.sock                 node n1's socket, or this host's
//   rankctl.host               where the daemons run: see home_host.h
//   rankctld.{toml,pid,log}    the controller, with its store in controller/
//   nK/rankd.{toml,pid,log}    node nK, with its jobs in nK/state/
//   tethers/                   in place of nK/, the nodes on real hosts: see tethered_nodes.h
//   tethers/{hosts,rsh}        the host list, and the starter's command with a word on each line
//   tethers/access             the words of the HostAccess, in the same way
//   certs/                     a CertificateFolder
//
// The cluster exists for as long as rankctld.toml does, whether or not its daemons are alive.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/client/host_access.h"
#include "lib/client/job_daemons.h"

namespace rankd {

inline constexpr int kPersonalDays = 10 * 365;

// The cluster that the user asks for. Where one exists already, what is left out here stays as it
// is.
struct ClusterShape {
  std::optional<uint32_t> local_nodes;
  // A host list, in place of local nodes, and what reaches those hosts in place of ssh.
  std::optional<std::string> hosts;
  std::vector<std::string> rsh;
  // Only its ports, interfaces and prefix are used. The ports may be written in any form.
  HostAccess access;
  // The path of an hwloc XML file.
  std::optional<std::string> topology;
  std::optional<double> silence_limit_seconds;
};

std::string personal_socket(const std::string& folder);

struct ClusterUp {
  // Such as "started 3 of 3 daemons; n1 to n2 are up".
  std::string summary;
  std::string socket;
};

// Starts the daemons that are missing, and returns when every node is up.
Result<ClusterUp> bring_up(const std::string& folder, const ClusterShape& shape,
                           const Notice& notice);

// Ends the jobs and the daemons. The logs, the certificates and the jobs' history stay.
Result<> bring_down(const std::string& folder, const Notice& notice);

}  // namespace rankd
