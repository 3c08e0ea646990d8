// The daemons that rankrun has started for a job that needs other hosts and has no cluster.
#pragma once

#include <memory>
#include <string>

#include "client/rankrun/command_line.h"
#include "lib/os/spawn.h"

namespace rankd {

class OwnDaemons {
 public:
  // Returns when every host is up. Null if the job names no host but this one.
  static Result<std::unique_ptr<OwnDaemons>> start_if_needed(const Invocation& run,
                                                             Environment environment);

  OwnDaemons(Child keeper, Fd line) : keeper_(std::move(keeper)), line_(std::move(line)) {}
  OwnDaemons(const OwnDaemons&) = delete;
  // Returns when they are gone. They also go if this process dies.
  ~OwnDaemons();

  const std::string& socket() const { return socket_; }

 private:
  Result<> await_ready();

  Child keeper_;
  Fd line_;
  std::string socket_;
};

}  // namespace rankd
