#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/loop/connection.h"
#include "lib/net/channel/packet_view.h"
#include "lib/node/routing/local_clients.h"
#include "lib/node/routing/user_names.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The node's socket for rankrun and rankctl. It learns each caller's identity from the kernel,
// passes requests to the controller in that name, and carries a launcher's packets. Anyone on the
// machine may connect, so the descriptors and memory that each user can take are bounded.
//
// A user whose connections are all taken still has a reserve, for requests that are answered at
// once. So waiting jobs never keep out the command that would cancel them.
class LocalServer : public LocalClients {
 public:
  struct Callbacks {
    // Returns false if too many of the user's messages are waiting for the controller.
    std::function<bool(uid_t, const wire::FromNode&)> to_controller;
    std::function<void(JobId, uid_t owner, const wire::Routes&, PacketView)> route;
    std::function<Result<>()> may_take_jobs;
  };

  LocalServer(Loop& loop, Fd listener, bool personal, Callbacks callbacks);

  void controller_found() override;
  void controller_lost(const std::string& why) override;
  void handle_reply(wire::ClientReply reply) override;
  void deliver(JobId job, std::string_view secret, PacketView packet) override;
  // For a brief outage: new callers wait to be accepted until the controller is found or lost.
  void hold_new_callers() { acceptor_.pause(true); }

 private:
  struct Client {
    v1::User user;
    std::optional<Connection> connection;
    // The controller has heard of this client on the present link.
    bool known = false;
    int unanswered = 0;
    bool watching = false;
    // The client waits to hear whether its job was taken.
    bool submitting = false;
    int64_t last_active_ns = 0;
    // A launcher's idempotency key.
    std::string key;
    JobId job;
    // The routes of a launcher's job, and of the jobs that this has spawned.
    std::map<JobId, wire::Routes> routes;
  };

  // One user's clients, by id and so by age.
  struct UserClients {
    std::set<uint64_t> regular;
    std::set<uint64_t> reserve;
  };

  void accept(Fd socket);
  void admit(Fd socket, v1::User user);
  Result<> find_room(uint64_t id, const wire::Request& request);
  void handle_frame(uint64_t id, std::string_view frame);
  void handle_request(uint64_t id, Client& client, wire::Request request);
  Result<> forward(uint64_t id, Client& client, wire::Request request);
  size_t count_bytes(uid_t user, size_t (Connection::*bytes_of)() const) const;
  void check_memory(uint64_t id);
  bool is_backed_up(const Client& client) const;
  void close_idle();
  void expel(uint64_t id, const Error& why);
  void close(uint64_t id);

  Loop& loop_;
  bool personal_;
  Callbacks callbacks_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Client> clients_;
  std::map<uid_t, UserClients> by_user_;
  UserNames names_;
  std::map<JobId, uint64_t> launchers_;
  // Why the controller cannot be reached. Empty while it can.
  std::optional<std::string> outage_ = "it has not answered yet";
  // For each launcher that vanished during an outage, the request that will tell the controller.
  std::vector<wire::ClientRequest> vanished_;
  Acceptor acceptor_;
  Timer idle_timer_;
};

}  // namespace rankd
