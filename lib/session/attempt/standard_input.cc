#include "lib/session/attempt/standard_input.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/net/channel/launcher_protocol.h"

namespace rankd {
namespace {

constexpr size_t kInputBytes = 128 << 10;

// Blocks until there is input. stdin is shared with other processes, so it cannot be made
// non-blocking.
std::string read_input_message() {
  std::string message(1 + kInputBytes, kInputData);
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, message.data() + 1, kInputBytes);
    if (count > 0) {
      message.resize(1 + count);
      return message;
    }
    const int error_number = count < 0 ? errno : 0;
    // With SIGTTIN blocked, this is what reading a terminal from the background gives.
    if (error_number == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
      poll(nullptr, 0, 100);
    } else if (error_number == EAGAIN || error_number == EINTR) {
      pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
      poll(&readable, 1, -1);
    } else {
      return {kInputEnd};
    }
  }
}

}  // namespace

StandardInput::StandardInput(Loop& loop, bool may_start_over,
                             std::function<void(const Error&)> on_failure)
    : loop_(loop), on_failure_(std::move(on_failure)), start_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {
  if (may_start_over && start_ < 0 && isatty(STDIN_FILENO) == 0) copy_.emplace();
}

void StandardInput::read(Reader reader) {
  reader_ = std::move(reader);
  loop_.post([this] { deliver(); });
}

void StandardInput::start_over() {
  reader_ = nullptr;
  must_rewind_ = start_ >= 0;
  if (copy_) copy_->rewind();
}

void StandardInput::deliver() {
  if (reader_ && copy_ && copy_->has_unread()) {
    if (const Result<std::string> data = copy_->read(kInputBytes)) {
      std::exchange(reader_, nullptr)(kInputData + *data);
    } else {
      on_failure_(data.error());
    }
    return;
  }
  if (!reader_ || is_reading_) return;
  if (std::exchange(must_rewind_, false)) {
    unclaimed_.reset();
    lseek(STDIN_FILENO, start_, SEEK_SET);
  }
  if (unclaimed_) {
    if (copy_) copy_->append(std::string_view(*unclaimed_).substr(1));
    std::exchange(reader_, nullptr)(*std::exchange(unclaimed_, std::nullopt));
    return;
  }
  is_reading_ = true;
  worker_.post([this] {
    loop_.post([this, message = read_input_message()]() mutable {
      is_reading_ = false;
      unclaimed_ = std::move(message);
      deliver();
    });
  });
}

bool input_may_answer() {
  struct stat input{};
  struct stat output{};
  if (fstat(STDIN_FILENO, &input) != 0 || fstat(STDOUT_FILENO, &output) != 0) return false;
  return S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode) ||
         (isatty(STDIN_FILENO) != 0 && !S_ISREG(output.st_mode));
}

}  // namespace rankd
