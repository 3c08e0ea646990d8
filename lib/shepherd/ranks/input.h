#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"

namespace rankd {

// Copies rankrun's input to the local ranks that read it, at the pace of the slowest. A rank that
// closes its input or ends no longer holds the others up. It owns the writing ends and the queued
// input. Use it only on the loop's thread.
class InputFeeder {
 public:
  // `on_consumed` is called with the size of each message once it has been written to every rank.
  InputFeeder(Loop& loop, std::function<void(size_t)> on_consumed)
      : loop_(loop), on_consumed_(std::move(on_consumed)) {}

  // Makes a pipe for a local rank, and returns the end that the rank reads from.
  Result<Fd> open(uint32_t local);
  // An alternative to open() for the one rank whose input is a pseudo-terminal.
  void attach_terminal(uint32_t local, Fd master);
  void close(uint32_t local);

  // Queues the next message from rankrun: some input, the end of the input, or a new window size.
  void handle_message(std::string message);

 private:
  struct Reader {
    std::optional<FdWatch> watch;
    // The reader's position: the number of its current message, and how many of that message's
    // bytes it has been given.
    uint64_t message = 0;
    size_t offset = 0;
    bool is_terminal = false;
  };

  Reader& add_reader(uint32_t local, Fd fd);
  // Returns false when the reader is finished.
  bool feed(Reader& reader);
  void drop_taken();

  Loop& loop_;
  std::function<void(size_t)> on_consumed_;
  std::map<uint32_t, Reader> readers_;
  std::deque<std::string> messages_;
  uint64_t first_message_ = 0;
};

}  // namespace rankd
