#pragma once

#include <functional>
#include <span>

#include "client/rankrun/attached_job.h"
#include "client/rankrun/preload_files.h"
#include "lib/base/checksum.h"
#include "lib/channel/channel.h"

namespace rankd {

// Sends a planned job's preloaded files to the root of its tree, as fast as that takes them. If one
// cannot be read, it fails the job.
class PreloadSender {
 public:
  // The files must outlive it.
  PreloadSender(Loop& loop, AttachedJob& job, std::span<const PreloadFile> files);
  PreloadSender(const PreloadSender&) = delete;

  // Takes a packet of the preload channel.
  void take_packet(const PacketView& packet);

 private:
  void send_more();
  Result<wire::FilePiece> next_piece();

  AttachedJob& job_;
  std::span<const PreloadFile> unsent_;
  Fd file_;
  Checksum sum_;
  bool is_done_ = false;
  Channel channel_;
  Timer tick_timer_;
};

}  // namespace rankd
