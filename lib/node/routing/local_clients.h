#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/ids.h"
#include "lib/net/channel/packet_view.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The clients that reach the controller through this node: rankrun and rankctl on the node's
// socket, or rankrun's own sessions in standalone mode. A client that has launched a job is that
// job's launcher, and exchanges packets with the job's shepherds.
class LocalClients {
 public:
  virtual ~LocalClients() = default;

  // The controller has welcomed the node, and accepts requests.
  virtual void controller_found() = 0;
  // Until the controller is found again, every open or new request is refused as unavailable.
  virtual void controller_lost(const std::string& why) = 0;
  virtual void handle_reply(wire::ClientReply reply) = 0;
  // Drops the packet unless the job's launcher is here and `secret` is the job's.
  virtual void deliver(JobId job, std::string_view secret, PacketView packet) = 0;
};

}  // namespace rankd
