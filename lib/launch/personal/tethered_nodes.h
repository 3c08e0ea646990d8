// How `rankctl up` and `rankctl down` start, find and release the nodes on a personal cluster's
// real hosts. In the cluster's folder:
//
//   tethers/HOST.in       a FIFO that has a reader for as long as the host's tether lives. Writing
//                         "!\n" to it releases the tether
//   tethers/HOST.log      what the host's starter and daemon say
//   tethers/settings-*    a link to an invitation in the home folder, for a starter that needs one
//
// This machine has a tether too, with no starter, and its rankd serves the cluster's socket. The
// reader of a FIFO is a keeper (keeper.h), or the starter itself in a cluster that release 0.1 has
// started. Nothing here needs to know which.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/base/os/spawn.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/host_survey.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// How the names of the links to invitations begin.
inline constexpr std::string_view kInvitationLink = "settings";

// The tethers that one command adds to a cluster, with their keeper.
class NewTethers {
 public:
  NewTethers() = default;
  NewTethers(const NewTethers&) = delete;
  // Unless keep() was called, this ends the tethers and waits for their keeper to exit.
  ~NewTethers();

  // Starts a tether on each host of the survey that has none, and returns when their nodes are up.
  // The result is the number of those hosts. The controller must be running.
  Result<size_t> start(const std::string& cluster, const HostSurvey& survey,
                       const std::vector<std::string>& rsh, const HostAccess& access,
                       const Notice& notice);
  // Lets the tethers outlive this process.
  void keep();

 private:
  Result<Fd> spawn_keeper(const std::string& cluster);
  Result<> await_keeper(Fd socket, const wire::ToKeeper& order, const Notice& notice);

  Loop loop_;
  std::optional<Connection> connection_;
  // 0 if there is no keeper to wait for.
  pid_t keeper_ = 0;
  std::optional<Result<>> outcome_;
};

// Tells every tether of the cluster to end, and waits up to 5 s for that.
void release_tethers(const std::string& cluster);

}  // namespace rankd
