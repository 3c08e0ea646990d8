// Pseudo-terminals for programs, and the terminal at which their user sits.
#pragma once

#include <termios.h>

#include <cstdint>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

struct Window {
  uint16_t rows = 24;
  uint16_t columns = 80;
};

// `read` is the master, and `write` the end that the program gets.
Result<FdPair> make_pseudo_terminal();

// The size of the terminal `fd`, or 24 by 80 if `fd` is not a terminal or has no size.
Window window_of(int fd);
void set_window(int fd, Window window);

// What to write to a master so that the program reads end-of-file, even in the middle of a line.
inline constexpr std::string_view kTerminalEndOfFile = "\x04\x04";

// Puts stdin's terminal in raw mode until the object is destroyed. Keys, including Ctrl-C, then
// reach this process as they are typed, and its output reaches the screen unchanged. Does nothing
// if stdin is not a terminal.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  termios before_{};
  bool is_raw_ = false;
};

}  // namespace rankd
