#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"

namespace rankd {

// Copies the launcher's input to the local ranks that read it, at the pace of the slowest. A rank
// that closes its input or ends no longer counts.
class InputFeeder {
 public:
  // `on_consumed` gets the size of each message that every rank has taken.
  InputFeeder(Loop& loop, std::function<void(size_t)> on_consumed)
      : loop_(loop), on_consumed_(std::move(on_consumed)) {}

  // Returns the end that the rank reads from.
  Result<Fd> open(uint32_t local);
  // In place of open(), for the one rank that reads through the master of a terminal.
  void attach_terminal(uint32_t local, Fd master);
  void close(uint32_t local);

  // Takes the next message from the launcher: some input, its end, or a new size of window.
  void take(std::string message);

 private:
  struct Reader {
    std::optional<FdWatch> watch;
    // The message that it is at, counted from the first, and how much of its data it has.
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
