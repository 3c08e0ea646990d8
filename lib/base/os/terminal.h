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

// The usual size if `fd` is no terminal, or does not know its own.
Window window_of(int fd);
void set_window(int fd, Window window);

// What to write to a master so that the program reads end-of-file, even in the middle of a line.
inline constexpr std::string_view kTerminalEndOfFile = "\x04\x04";

// While it exists, keys reach this process as they are typed, Ctrl-C too, and what the process
// writes reaches the screen unchanged. It does nothing unless stdin is a terminal.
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
