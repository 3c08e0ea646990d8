#include "client/rankrun/preload_sender.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/channel/launcher_protocol.h"
#include "lib/os/files.h"

namespace rankd {
namespace {

constexpr size_t kPieceBytes = 128 << 10;

}  // namespace

PreloadSender::PreloadSender(Loop& loop, AttachedJob& job, std::span<const PreloadFile> files)
    : job_(job),
      unsent_(files),
      channel_(kPreloadWindow,
               [this](wire::Segment segment, std::string_view payload) {
                 segment.set_preload(true);
                 PacketView packet(Endpoint::of_node(0), std::move(segment), payload);
                 packet.set_job(job_.record().id());
                 job_.link().send(std::move(packet));
               }),
      tick_timer_(loop, [this] {
        channel_.tick();
        if ((is_done_ && channel_.delivered()) || job_.record().node(0).done) tick_timer_.stop();
      }) {
  tick_timer_.repeat(std::chrono::milliseconds(Channel::kTickMs));
  send_more();
}

void PreloadSender::take_packet(const PacketView& packet) {
  channel_.receive(packet.segment(), {});
  send_more();
}

void PreloadSender::send_more() {
  while (!is_done_ && channel_.has_room() && !job_.record().first_stop()) {
    const Result<wire::FilePiece> piece = next_piece();
    is_done_ = !piece || piece->last();
    if (piece) {
      channel_.send(piece->SerializeAsString());
    } else {
      job_.fail(piece.error().message);
    }
  }
}

Result<wire::FilePiece> PreloadSender::next_piece() {
  wire::FilePiece piece;
  piece.set_last(unsent_.empty());
  if (piece.last()) return piece;
  const PreloadFile& file = unsent_.front();
  if (!file_) {
    file_ = RANKD_TRY(open_file(file.source, O_RDONLY));
    sum_ = {};
    piece.set_path(file.name);
    piece.set_executable(file.executable);
  }
  std::string& data = *piece.mutable_data();
  data.resize(kPieceBytes);
  const ssize_t count = read(file_.get(), data.data(), data.size());
  if (count < 0) return fail_errno("cannot read {}", file.source);
  data.resize(count);
  sum_.add(data);
  if (count == 0) {
    piece.set_checksum(sum_.bytes());
    file_ = Fd();
    unsent_ = unsent_.subspan(1);
  }
  return piece;
}

}  // namespace rankd
