#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "lib/base/os/environment.h"
#include "lib/base/os/fd.h"

namespace rankd {

// The receiving end of sd_notify(3), on which rankd and rankctld say that they are ready. Its
// address is abstract, since a path may be too long.
class NotifySocket {
 public:
  static Result<NotifySocket> open();

  int fd() const { return socket_.get(); }
  // Makes a daemon with these variables report to this socket, and not to a service manager.
  void advertise_in(Environment& environment) const;
  // The next process that has said READY=1, as the kernel names it. It never waits.
  std::optional<pid_t> next_ready() const;

 private:
  Fd socket_;
  std::string address_;
};

}  // namespace rankd
