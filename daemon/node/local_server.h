#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/ids.h"
#include "lib/channel/parcel.h"
#include "lib/loop/connection.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The node's socket for rankrun and rankctl. It learns each caller's identity from the kernel,
// passes requests to the controller in that name, and carries a terminal's packets. Anyone on the
// machine may connect, so each user's share of descriptors and memory is bounded.
class LocalServer {
 public:
  struct Callbacks {
    std::function<void(wire::FromNode)> to_controller;
    std::function<void(JobId, const wire::Routes&, Parcel)> route;
  };

  LocalServer(Loop& loop, Fd listener, bool personal, Callbacks callbacks);

  void controller_found();
  // Every request is refused as unavailable from now on, also those that are open.
  void controller_lost(const std::string& why);
  void take_reply(wire::ClientReply reply);
  // Drops the packet unless the job's terminal is here and the secret is the job's.
  void deliver(JobId job, std::string_view secret, Parcel parcel);

 private:
  struct Client {
    v1::User user;
    std::optional<Connection> connection;
    // The controller has heard of it on the present link.
    bool known = false;
    int unanswered = 0;
    bool watching = false;
    // It waits to hear whether its job was taken.
    bool submitting = false;
    int64_t last_active_ns = 0;
    // For a terminal.
    std::string key;
    JobId job;
    // For its job, and for those that it spawned.
    std::map<JobId, wire::Routes> routes;
  };

  void accept(Fd socket);
  void take_frame(uint64_t id, std::string_view frame);
  void take_request(uint64_t id, Client& client, wire::Request request);
  void check_memory(uint64_t id);
  void close_idle();
  void expel(uint64_t id, const Error& why);
  void close(uint64_t id);

  Loop& loop_;
  bool personal_;
  Callbacks callbacks_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Client> clients_;
  std::map<uid_t, size_t> connections_of_;
  std::map<JobId, uint64_t> terminals_;
  // Why there is no controller, or nothing if there is one.
  std::optional<std::string> outage_ = "it has not answered yet";
  // Terminals that vanished during an outage.
  std::vector<wire::ClientRequest> vanished_;
  Acceptor acceptor_;
  Timer idle_timer_;
};

}  // namespace rankd
