// The daemons that rankrun has started for a job that needs other hosts and has no cluster.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/rankrun/command_line.h"
#include "lib/loop/loop.h"
#include "lib/os/spawn.h"

namespace rankd {

class OwnDaemons {
 public:
  // Whether the job names any host but this one.
  static bool are_needed(const v1::JobSpec& spec);
  // Returns when every host is up.
  static Result<std::unique_ptr<OwnDaemons>> start(const Invocation& run, Environment environment);

  OwnDaemons(Child keeper, Fd line) : keeper_(std::move(keeper)), line_(std::move(line)) {}
  OwnDaemons(const OwnDaemons&) = delete;
  // Returns when they are gone. They also go if this process dies.
  ~OwnDaemons();

  const std::string& socket() const { return socket_; }
  // Calls back once if they go before they are told to.
  void watch(Loop& loop, Task on_gone);

 private:
  Result<> await_ready();

  Child keeper_;
  Fd line_;
  std::string socket_;
  std::optional<FdWatch> keeper_exit_;
};

}  // namespace rankd
