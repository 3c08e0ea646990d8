#pragma once

#include <list>
#include <memory>
#include <optional>

#include "lib/base/loop/connection.h"
#include "lib/client/job_link.h"

namespace rankd {

// Lets rankctl reach the jobs of a run that has no standing cluster. It passes the requests of our
// own user and of root to our controller, and starts no job for them.
class RunServer {
 public:
  RunServer(Loop& loop, JobLink& cluster, Fd listener);

  // The run is over. If some caller has yet to hear of that, it runs the loop for a moment.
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
