#include "lib/net/transfer/file_sender.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "lib/base/os/files.h"

namespace rankd {
namespace {

constexpr size_t kPieceBytes = 256 << 10;

}  // namespace

FileSender::FileSender(Loop& loop, const FileList& list, size_t window, Callbacks callbacks)
    : unsent_(list.files),
      failure_(list.failure),
      on_failure_(std::move(callbacks.on_failure)),
      channel_(window, std::move(callbacks.transmit)),
      tick_timer_(loop, [this] {
        channel_.tick();
        if (is_delivered()) tick_timer_.stop();
      }) {}

void FileSender::start() {
  tick_timer_.repeat(std::chrono::milliseconds(Channel::kTickMs));
  send_more();
}

void FileSender::handle_acknowledgement(const wire::Segment& segment) {
  channel_.receive(segment, {});
  send_more();
}

void FileSender::send_more() {
  while (!unsent_.empty() && channel_.has_room()) {
    const Result<wire::FilePiece> piece = next_piece(unsent_.front());
    if (!piece || !piece->checksum().empty()) {
      file_ = Fd();
      unsent_ = unsent_.subspan(1);
    }
    if (piece) {
      channel_.send(piece->SerializeAsString());
    } else if (!failure_) {
      failure_ = piece.error();
      if (on_failure_) on_failure_(*failure_);
    }
  }
  if (!unsent_.empty() || std::exchange(is_done_, true)) return;
  wire::FilePiece last;
  last.set_last(true);
  if (failure_) last.set_failure(failure_->message);
  channel_.send(last.SerializeAsString());
}

Result<wire::FilePiece> FileSender::next_piece(const ListedFile& file) {
  wire::FilePiece piece;
  if (!file_) {
    hash_.reset();
    piece.set_path(file.name);
    piece.set_kind(file.kind);
    piece.set_executable((file.permissions & S_IXUSR) != 0);
    piece.set_is_public((file.permissions & (S_IRGRP | S_IROTH)) != 0);
  }
  if (file.is_regular()) {
    RANKD_TRY(read_more(file, *piece.mutable_data()));
  } else if (file.kind == wire::FilePiece::KIND_LINK) {
    std::error_code error;
    piece.set_data(std::filesystem::read_symlink(file.source, error).native());
    if (error) return system_failure(error.value(), "cannot read " + file.source);
  }
  hash_.add(piece.data());
  if (file.is_regular() && !piece.data().empty()) return piece;
  piece.set_checksum(hash_.bytes());
  piece.set_modified_ns(file.is_regular() ? modified_ns(opened_) : file.modified_ns);
  return piece;
}

// Leaves `data` empty at the end of the file. A file may grow meanwhile, as a log does.
Result<> FileSender::read_more(const ListedFile& file, std::string& data) {
  if (!file_) {
    // A pipe that has taken the file's place must not block us.
    file_ = RANKD_TRY(open_file(file.source, O_RDONLY | O_NONBLOCK));
    fstat(file_.get(), &opened_);
    bytes_read_ = 0;
  }
  data.resize(kPieceBytes);
  const ssize_t count = read(file_.get(), data.data(), data.size());
  if (count < 0) return fail_errno("cannot read {}", file.source);
  data.resize(count);
  bytes_read_ += count;
  if (count > 0) return {};
  struct stat now{};
  fstat(file_.get(), &now);
  const bool was_rewritten =
      modified_ns(now) != modified_ns(opened_) && now.st_size <= opened_.st_size;
  if (was_rewritten || bytes_read_ < std::max(file.size, opened_.st_size))
    return fail("{} has changed while it was being carried", file.source);
  return {};
}

}  // namespace rankd
