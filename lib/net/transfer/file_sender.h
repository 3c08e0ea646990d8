#pragma once

#include <functional>
#include <optional>
#include <span>

#include "lib/base/core/checksum.h"
#include "lib/base/loop/loop.h"
#include "lib/net/channel/channel.h"
#include "lib/net/transfer/file_list.h"

namespace rankd {

// Sends listed files over a channel of its own, as fast as the other end takes them. A file that
// cannot be read whole is passed over, and the last piece tells the receiver of the first such.
class FileSender {
 public:
  struct Callbacks {
    Channel::Transmit transmit;
    // Optional. Called for the first file that cannot be read whole.
    std::function<void(const Error&)> on_failure;
  };

  // The list must outlive it. Nothing is sent before the constructor has returned.
  FileSender(Loop& loop, const FileList& list, size_t window, Callbacks callbacks);
  FileSender(const FileSender&) = delete;

  // Fills the channel's window. Later pieces follow the receiver's acknowledgements.
  void start();
  void handle_acknowledgement(const wire::Segment& segment);
  bool is_delivered() const { return is_done_ && channel_.delivered(); }

 private:
  void send_more();
  Result<wire::FilePiece> next_piece(const ListedFile& file);
  Result<> read_more(const ListedFile& file, std::string& data);

  std::span<const ListedFile> unsent_;
  std::optional<Error> failure_;
  std::function<void(const Error&)> on_failure_;
  // The regular file that is on its way: how it was when we opened it, and what we have read.
  Fd file_;
  struct stat opened_{};
  int64_t bytes_read_ = 0;
  Checksum sum_;
  bool is_done_ = false;
  Channel channel_;
  Timer tick_timer_;
};

}  // namespace rankd
