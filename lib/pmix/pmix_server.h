#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/loop/loop.h"
#include "lib/pmix/pmix_sockets.h"
#include "lib/topology/hwloc_machine.h"
#include "lib/wireup/engine.h"

namespace rankd {

// The OpenPMIx server, as an adapter over the wire-up engine. A process can have one, and it lasts
// until the process exits: shutting it down can hang. Its upcalls arrive on its own thread, where
// they only copy their arguments and post to the loop. Only start() and register_job() wait for
// that thread, and no rank exists then.
class PmixServer {
 public:
  explicit PmixServer(Loop& loop) : loop_(loop) {}
  PmixServer(const PmixServer&) = delete;

  // Shares the machine's topology through `folder`, so that no rank has to discover it.
  Result<> start(const std::string& host, const std::string& folder, HwlocMachine machine);
  // Returns each local rank's NAME=VALUE entries. Refuses if other users could reach the server.
  Result<std::vector<std::vector<std::string>>> register_job(WireupEngine& engine);

 private:
  Loop& loop_;
  std::optional<GuardCheck> guard_check_;
};

}  // namespace rankd
