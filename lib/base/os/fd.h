#pragma once

#include <string_view>
#include <utility>

#include "lib/base/core/result.h"

namespace rankd {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Fd old(std::exchange(number_, other.release()));
    return *this;
  }
  ~Fd();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

struct FdPair {
  Fd read;
  Fd write;
};

// Every descriptor that this library makes is closed on exec.
Result<FdPair> make_pipe();
Result<FdPair> make_socket_pair();
Result<Fd> duplicate(const Fd& fd);

void set_nonblocking(int fd);

// Writes all of `data`, and waits for room even if `fd` is non-blocking. On a failure it returns
// false with errno set.
bool write_all(int fd, std::string_view data);

// Opens /dev/null on any of descriptors 0-2 that is closed, so that a later socket cannot be
// mistaken for a standard stream.
void occupy_standard_fds();

// Lifts the soft limit on open files to the hard one. It is slow once threads are running.
void raise_open_file_limit();
// Fails if the hard limit on open files is too low for rankrun or a shepherd to work at all.
Result<> check_open_file_limit();

}  // namespace rankd
