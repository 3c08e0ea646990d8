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

// Runs the OpenPMIx server as an adapter over the wire-up engine. A process can have one server,
// which lasts until the process exits, because shutting it down can hang. Use this class only on
// the loop's thread.
//
// Many ranks never call PMIx, so the server starts lazily. Ranks are given a port on which this
// class listens. The first connection starts the server and registers the job, and every connection
// is then handed over to the server.
//
// The server's upcalls arrive on its own thread, where they only copy their arguments and post to
// the loop. The loop waits for that thread only until the job is registered, when no client is
// connected yet.
class PmixServer {
 public:
  struct Settings {
    std::string host;
    // The server's folder. It shares the machine's topology there, so that no rank has to discover
    // it.
    std::string folder;
    std::function<Result<HwlocMachine>()> find_machine;
  };

  PmixServer(Loop& loop, Settings settings);
  PmixServer(const PmixServer&) = delete;

  // Starts the server now, unless a start has already been tried. Fails if other users could reach
  // the server.
  Result<> start();
  // Serves the engine's job, and returns the variables that lead each local rank to the server.
  // `on_failure` is called if the server fails after this call.
  Result<PmixVariables> serve(WireupEngine& engine, std::function<void(const Error&)> on_failure);
  // Says that the ranks' containers lack the server's folder, and have the job's scratch folder at
  // `path`. This has no effect once a rank has connected.
  void show_scratch_at(std::string_view path) { scratch_of_ranks_ = path; }
  // Only a server that has not started can forget its job, and serve another.
  bool has_started() const { return started_.has_value(); }
  void forget_job();

 private:
  Result<> start_library();
  Result<> register_job();
  // Starts the server and registers the job, unless both have already been tried.
  bool get_ready();
  void when_ready(Task task);
  void handle_client(Fd client);

  Loop& loop_;
  Settings settings_;
  bool can_wait_;
  // Low descriptors that are kept free for the server. OpenPMIx 4.2 uses select(), so it needs low
  // numbers however many the ranks' pipes have used.
  std::vector<Fd> reserved_fds_;
  WireupEngine* engine_ = nullptr;
  std::function<void(const Error&)> on_failure_;
  uint16_t port_ = 0;
  std::string scratch_of_ranks_;
  std::optional<Acceptor> acceptor_;
  std::optional<Result<>> started_;
  std::optional<Result<>> registered_;
  std::optional<ServerSocket> socket_;
  std::vector<Task> until_ready_;
};

}  // namespace rankd
