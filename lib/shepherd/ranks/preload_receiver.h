#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/net/channel/channel.h"
#include "lib/net/channel/packet_view.h"
#include "lib/net/transfer/file_writer.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Receives a job's preloaded files, writes them on this node, and forwards them to the node's
// children in the job's tree. It accepts data no faster than its slowest child, so its memory use
// does not depend on the files' size. Use it only on the loop's thread.
class PreloadReceiver {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, when every file has been stored or one has failed.
    std::function<void(Result<>)> on_done;
  };

  PreloadReceiver(Loop& loop, const JobMap& map, Callbacks callbacks);
  PreloadReceiver(const PreloadReceiver&) = delete;

  void handle_packet(const PacketView& packet);

 private:
  Channel make_channel(Endpoint peer);
  void finish(Result<> result);
  void tick();

  std::string folder_;
  Callbacks callbacks_;
  Endpoint source_;
  Channel from_source_;
  std::map<Endpoint, Channel> children_;
  // Bytes that have been handled but not yet reported to the source as free room.
  size_t unconsumed_ = 0;
  FileWriter writer_;
  bool is_done_ = false;
  Timer tick_timer_;
  Timer stall_timer_;
};

}  // namespace rankd
