// The daemons that rankrun has started for a job that needs other hosts and has no cluster.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/client/host_access.h"
#include "lib/client/job_daemons.h"
#include "lib/model/formats/login.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Owns the lead rankd-proxy, which starts and removes the daemons on the other hosts. Use it only
// on the loop's thread.
class OwnDaemons {
 public:
  struct Request {
    const v1::JobSpec& spec;
    const Logins& logins;
    // The user's choice of starter, as Starter::choose() takes it.
    std::vector<std::string> rsh;
    Environment environment;
    Notice notice;
    // Whether `notice` also gets each starter's command line.
    bool verbose = false;
    HostAccess access;
    // 0 is the default.
    uint64_t silence_limit_ms = 0;
  };

  // Whether the job names a host other than this one, or needs a scheduler's step to reach its
  // grant on this host.
  static bool are_needed(const v1::JobSpec& spec, const Environment& environment);
  // Runs the loop until every host is up. It fails if something else stops the loop.
  static Result<std::unique_ptr<OwnDaemons>> start(Loop& loop, Request request);

  OwnDaemons(Child keeper, Fd line) : keeper_(std::move(keeper)), line_(std::move(line)) {}
  OwnDaemons(const OwnDaemons&) = delete;
  // Ends the daemons, and returns when they are gone. They also end if this process dies.
  ~OwnDaemons();

  const std::string& socket() const { return socket_; }
  // Calls back once if the daemons end before they are told to.
  void watch(Loop& loop, Task on_gone);

 private:
  Result<> await_ready(Loop& loop, const Notice& notice);

  Child keeper_;
  Fd line_;
  std::string socket_;
  std::optional<FdWatch> keeper_exit_;
};

}  // namespace rankd
