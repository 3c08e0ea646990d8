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

// Writes a job's preloaded files on this node, and passes them on to its children in the job's
// tree. It takes them no faster than its slowest child does, so its memory does not grow with them.
class PreloadReceiver {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, when every file is here or one cannot be.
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
  // What the source has not been told that we have made room for.
  size_t unconsumed_ = 0;
  FileWriter writer_;
  bool is_done_ = false;
  Timer tick_timer_;
  Timer stall_timer_;
};

}  // namespace rankd
