#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/base/core/result.h"
#include "lib/base/loop/loop.h"
#include "lib/net/channel/packet_view.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// rankrun's connection to a controller, and through it to its job's shepherds. Use a link only on
// the loop's thread. Callbacks come from the loop, never from inside send(). Destroying a link
// kills the job that was launched over it.
class JobLink {
 public:
  struct Callbacks {
    std::function<void(wire::Reply)> on_reply;
    std::function<void(const PacketView&)> on_packet;
    // The daemon has disconnected. Requests that were sent may or may not have arrived.
    std::function<void(const Error&)> on_lost;
  };

  virtual ~JobLink() = default;

  void listen(Callbacks callbacks) { callbacks_ = std::move(callbacks); }
  // Connects again if the daemon was lost.
  virtual void send(wire::Request request) = 0;
  // Sends a packet to a shepherd. The packet is dropped if there is no connection.
  virtual void send(PacketView packet) = 0;

  // Opens another link to the same controller. This link must outlive the new one.
  virtual std::unique_ptr<JobLink> open_another() = 0;

  // Sends a request, and runs the loop until the answer comes. Fails if something else stops the
  // loop. The request must be safe to repeat.
  Result<wire::Reply> call(Loop& loop, wire::Request request);

 protected:
  Callbacks callbacks_;
};

// Connects to the cluster behind a rankd's local socket.
Result<std::unique_ptr<JobLink>> link_to_cluster(Loop& loop, const std::string& socket_path);
// Like link_to_cluster(), for a caller that has already connected `socket` to that path.
std::unique_ptr<JobLink> link_over_socket(Loop& loop, std::string socket_path, Fd socket);

}  // namespace rankd
