#include "daemon/shepherd/daemon_link.h"

#include <unistd.h>

#include "lib/node/supervise/journal.h"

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
  const auto on_frame = [this](std::string_view frame) { handle_frame(frame); };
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
  const bool journalled = journal_ && write_all(journal_.get(), encode_journal_entry(report));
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

void DaemonLink::forget_job() {
  frames_.clear();
  latest_frame_.clear();
}

void DaemonLink::empty_journal() {
  if (ftruncate(journal_.get(), 0) != 0) journal_ = Fd();
}

void DaemonLink::report_latest(wire::Report report) {
  std::string frame = frame_of(std::move(report));
  if (connection_ && frame != latest_frame_) connection_->send_frame(frame);
  latest_frame_ = std::move(frame);
}

void DaemonLink::send(const PacketView& packet) {
  if (!connection_) return;
  connection_->send_envelope(packet.as_field(wire::FromShepherd::kPacketFieldNumber));
}

bool DaemonLink::send(const wire::RankRequest& request) {
  if (!connection_) return false;
  wire::FromShepherd message;
  *message.mutable_rank_request() = request;
  connection_->send(message);
  return true;
}

void DaemonLink::handle_frame(std::string_view frame) {
  if (const auto packet = PacketView::find(frame, wire::ToShepherd::kPacketFieldNumber)) {
    callbacks_.on_packet(*packet);
  } else if (wire::ToShepherd message; decode_message(message, frame) && message.has_order()) {
    callbacks_.on_order(std::move(*message.mutable_order()));
  }
}

}  // namespace rankd
