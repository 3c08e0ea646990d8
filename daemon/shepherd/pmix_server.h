#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/shepherd/job_map.h"
#include "daemon/shepherd/pmix_sockets.h"
#include "daemon/shepherd/wireup.h"
#include "lib/loop/loop.h"
#include "lib/topology/hwloc_machine.h"

namespace rankd {

// The OpenPMIx server. A process can have one, and it lasts until the process exits: shutting it
// down can hang. Its upcalls arrive on its own thread, where they only copy their arguments and
// post to the loop. Only start() and register_job() wait for that thread, and no rank exists then.
class PmixServer {
 public:
  explicit PmixServer(Loop& loop) : loop_(loop) {}
  PmixServer(const PmixServer&) = delete;

  // Shares the machine's topology through `folder`, so that no rank has to discover it.
  Result<> start(const std::string& host, const std::string& folder, HwlocMachine machine);
  // Returns each local rank's NAME=VALUE entries. Refuses if other users could reach the server.
  Result<std::vector<std::vector<std::string>>> register_job(const JobMap& map, Wireup& wireup);

  // Gets a local rank's data for another node, once the rank has committed it.
  void serve_fetch(Rank rank, Exchange::FetchDone done);
  // Passes on an event from another node.
  void notify(const wire::Ask::Event& event);
  // Tells the local ranks of each death once, and fails the fences that would wait for the dead.
  void announce_deaths(const RankSet& dead);

 private:
  Loop& loop_;
  std::optional<GuardCheck> guard_check_;
  const JobMap* map_ = nullptr;
};

}  // namespace rankd
