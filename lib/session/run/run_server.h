#pragma once

#include <list>
#include <memory>
#include <optional>

#include "lib/base/loop/connection.h"
#include "lib/client/job_link.h"

namespace rankd {

// Lets rankctl reach the jobs of a run that has no standing cluster. It owns the listening socket,
// and forwards requests from rankrun's own user and from root to the run's controller. It refuses
// to start jobs for them. Use it only on the loop's thread.
class RunServer {
 public:
  RunServer(Loop& loop, JobLink& cluster, Fd listener);

  // Call this when the run is over. It runs the loop for a moment if a caller has not yet been told
  // of the end.
  void finish();

 private:
  struct Caller {
    std::optional<Connection> connection;
    std::unique_ptr<JobLink> link;
  };

  void admit(Fd socket);
  static void pass(Caller& caller, std::string_view frame);
  void close(std::list<Caller>::iterator caller);

  Loop& loop_;
  JobLink& cluster_;
  std::list<Caller> callers_;
  bool is_finishing_ = false;
  Acceptor acceptor_;
};

}  // namespace rankd
