#pragma once

#include <functional>
#include <optional>
#include <span>

#include "lib/base/loop/loop.h"
#include "lib/net/channel/channel.h"
#include "lib/net/transfer/file_list.h"
#include "lib/net/transfer/stream_hash.h"

namespace rankd {

// Sends a list of files over a Channel that it owns, as fast as the receiver accepts them. A file
// that cannot be read whole is skipped, and the last piece tells the receiver of the first such
// file. Use it only on the loop's thread.
class FileSender {
 public:
  struct Callbacks {
    Channel::Transmit transmit;
    // Optional. Called for the first file that cannot be read whole.
    std::function<void(const Error&)> on_failure;
  };

  // `list` must outlive the sender. The constructor sends nothing.
  FileSender(Loop& loop, const FileList& list, size_t window, Callbacks callbacks);
  FileSender(const FileSender&) = delete;

  // Sends pieces until the channel's window is full. Further pieces are sent as the receiver
  // acknowledges these.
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
  // The regular file that is being sent: its status when it was opened, and how much has been read.
  Fd file_;
  struct stat opened_{};
  int64_t bytes_read_ = 0;
  StreamHash hash_;
  bool is_done_ = false;
  Channel channel_;
  Timer tick_timer_;
};

}  // namespace rankd
