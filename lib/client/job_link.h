#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/base/core/result.h"
#include "lib/base/loop/loop.h"
#include "lib/net/channel/packet_view.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// rankrun's way to a controller and to its job's shepherds. Callbacks come from the loop, never
// from inside send(). Destroying a link kills the job that it has launched.
class JobLink {
 public:
  struct Callbacks {
    std::function<void(wire::Reply)> on_reply;
    std::function<void(const PacketView&)> on_packet;
    // The daemon has gone. What was sent may or may not have arrived.
    std::function<void(const Error&)> on_lost;
  };

  virtual ~JobLink() = default;

  void listen(Callbacks callbacks) { callbacks_ = std::move(callbacks); }
  // Connects again if the daemon was lost.
  virtual void send(wire::Request request) = 0;
  // Dropped while there is no daemon.
  virtual void send(PacketView packet) = 0;

  // One more client of the same controller. This link must outlive it.
  virtual std::unique_ptr<JobLink> open_another() = 0;

  // Runs the loop until the answer comes, and fails if something else stops it. The request must be
  // safe to repeat.
  Result<wire::Reply> call(Loop& loop, wire::Request request);

 protected:
  Callbacks callbacks_;
};

// Connects to the cluster behind a rankd's local socket.
Result<std::unique_ptr<JobLink>> link_to_cluster(Loop& loop, const std::string& socket_path);
// The same, for a caller that has connected `socket` to that path itself.
std::unique_ptr<JobLink> link_over_socket(Loop& loop, std::string socket_path, Fd socket);

}  // namespace rankd
