#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/base/loop/loop.h"
#include "lib/model/topology/hwloc_machine.h"
#include "lib/shepherd/pmix/pmix_sockets.h"
#include "lib/shepherd/pmix/pmix_variables.h"
#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// The OpenPMIx server, as an adapter over the wire-up engine. A process can have one, and it lasts
// until the process exits: shutting it down can hang.
//
// Many ranks never call PMIx, so they are given a port of our own. The first connection to it
// starts the server and registers the job, and each is then handed over to the server.
//
// Its upcalls arrive on its own thread, where they only copy their arguments and post to the loop.
// The loop waits for that thread only until the job is registered, and no client is connected then.
class PmixServer {
 public:
  struct Settings {
    std::string host;
    // The machine's topology is shared through it, so that no rank has to discover that.
    std::string folder;
    std::function<Result<HwlocMachine>()> find_machine;
  };

  PmixServer(Loop& loop, Settings settings);
  PmixServer(const PmixServer&) = delete;

  // Starts the server now, unless that has been tried. Refuses if other users could reach it.
  Result<> start();
  // `on_failure` is for a server that fails after this call.
  Result<PmixVariables> serve(WireupEngine& engine, std::function<void(const Error&)> on_failure);
  // Only a server that has not started can forget its job, and serve another.
  bool has_started() const { return started_.has_value(); }
  void forget_job();

 private:
  Result<> start_library();
  Result<> register_job();
  // Starts the server and registers the job, unless that has been tried.
  bool get_ready();
  void when_ready(Task task);
  void handle_client(Fd client);

  Loop& loop_;
  Settings settings_;
  bool can_wait_;
  // Release 4.2 uses select(), so it needs low descriptors however many the ranks have taken.
  std::vector<Fd> reserved_fds_;
  WireupEngine* engine_ = nullptr;
  std::function<void(const Error&)> on_failure_;
  uint16_t port_ = 0;
  std::optional<Acceptor> acceptor_;
  std::optional<Result<>> started_;
  std::optional<Result<>> registered_;
  std::optional<ServerSocket> socket_;
  std::vector<Task> until_ready_;
};

}  // namespace rankd
