#include "lib/base/os/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace rankd {

Result<FdPair> make_pseudo_terminal() {
  FdPair ends{Fd(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC))};
  if (ends.read && unlockpt(ends.read.get()) == 0)
    ends.write = Fd(ioctl(ends.read.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  if (!ends.write || tcgetattr(ends.write.get(), &modes) != 0)
    return fail_errno("cannot make a terminal");
  modes.c_iflag |= IUTF8;
  tcsetattr(ends.write.get(), TCSANOW, &modes);
  return ends;
}

Window window_of(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) return {};
  return {size.ws_row, size.ws_col};
}

void set_window(int fd, Window window) {
  const winsize size{.ws_row = window.rows, .ws_col = window.columns};
  ioctl(fd, TIOCSWINSZ, &size);
}

RawTerminal::RawTerminal() {
  if (tcgetattr(STDIN_FILENO, &before_) != 0) return;
  termios raw = before_;
  cfmakeraw(&raw);
  is_raw_ = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

RawTerminal::~RawTerminal() {
  if (is_raw_) tcsetattr(STDIN_FILENO, TCSANOW, &before_);
}

}  // namespace rankd
