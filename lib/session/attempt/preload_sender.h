#pragma once

#include <optional>

#include "lib/net/transfer/file_sender.h"
#include "lib/session/attempt/attached_job.h"

namespace rankd {

// Sends a job's preloaded files to the root of the job's tree of nodes. It fails the job if a file
// cannot be read whole. Use it only on the loop's thread.
class PreloadSender {
 public:
  // `job` and `files` must outlive the sender.
  PreloadSender(Loop& loop, AttachedJob& job, const FileList& files)
      : loop_(loop), job_(job), files_(files) {}
  PreloadSender(const PreloadSender&) = delete;

  // Call it after each of the job's events. It sends nothing for a job that brings no files.
  void handle_event(const v1::JobEvent& event);
  // Takes a packet of the preload channel.
  void handle_packet(const PacketView& packet) {
    if (sender_) sender_->handle_acknowledgement(packet.segment());
  }

 private:
  void transmit(wire::Segment segment, std::string_view payload);

  Loop& loop_;
  AttachedJob& job_;
  const FileList& files_;
  std::optional<FileSender> sender_;
};

}  // namespace rankd
