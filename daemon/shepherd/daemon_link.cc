#include "daemon/shepherd/daemon_link.h"

namespace rankd {
namespace {

std::string frame_of(wire::Report report) {
  wire::FromShepherd message;
  *message.mutable_report() = std::move(report);
  return encode_frame(message);
}

}  // namespace

DaemonLink::DaemonLink(Loop& loop, Fd listener, Fd journal, Callbacks callbacks)
    : loop_(loop),
      journal_(std::move(journal)),
      callbacks_(std::move(callbacks)),
      acceptor_(loop, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }) {}

void DaemonLink::accept(Fd socket) {
  // The next daemon waits until everything from this one has been read.
  acceptor_.pause(true);
  const auto on_frame = [this](std::string_view frame) {
    wire::ToShepherd message;
    if (decode_message(message, frame)) callbacks_.on_message(std::move(message));
  };
  const auto on_close = [this] {
    connection_.reset();
    acceptor_.pause(false);
    callbacks_.on_close();
  };
  connection_.emplace(loop_, std::move(socket), Connection::Callbacks{on_frame, on_close});
  for (const std::string& frame : frames_) connection_->send_frame(frame);
  if (!latest_frame_.empty()) connection_->send_frame(latest_frame_);
}

bool DaemonLink::report(wire::Report report) {
  const bool journalled = journal_ && write_all(journal_.get(), encode_frame(report));
  const int error_number = errno;
  // Whatever followed half an entry would be misread.
  if (!journalled) journal_ = Fd();
  if (report.ByteSizeLong() > 0) {
    frames_.push_back(frame_of(std::move(report)));
    if (connection_) connection_->send_frame(frames_.back());
  }
  errno = error_number;
  return journalled;
}

void DaemonLink::report_latest(wire::Report report) {
  std::string frame = frame_of(std::move(report));
  if (connection_ && frame != latest_frame_) connection_->send_frame(frame);
  latest_frame_ = std::move(frame);
}

void DaemonLink::send(wire::Packet packet) {
  if (!connection_) return;
  wire::FromShepherd message;
  *message.mutable_packet() = std::move(packet);
  connection_->send(message);
}

}  // namespace rankd
