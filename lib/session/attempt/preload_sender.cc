#include "lib/session/attempt/preload_sender.h"

#include "lib/model/job/preparation.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {

void PreloadSender::handle_event(const v1::JobEvent& event) {
  const JobRecord& job = job_.record();
  if (event.has_planned() && brings_files(job.spec())) {
    sender_.emplace(
        loop_, files_, kPreloadWindow,
        FileSender::Callbacks{std::bind_front(&PreloadSender::transmit, this),
                              [this](const Error& error) { job_.fail(error.message); }});
    sender_->start();
  } else if (sender_ && (job.first_stop() || job.node(0).done)) {
    sender_.reset();
  }
}

void PreloadSender::transmit(wire::Segment segment, std::string_view payload) {
  segment.set_preload(true);
  PacketView packet(Endpoint::of_node(0), std::move(segment), payload);
  packet.set_job(job_.record().id());
  job_.link().send(std::move(packet));
}

}  // namespace rankd
