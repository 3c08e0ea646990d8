#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <memory>

#include "lib/base/loop/loop.h"
#include "lib/controller/logic/controller.h"

namespace rankd {

// A controller with no store, for the jobs of one rankrun. That rankrun hosts it for a run on one
// host, and its lead proxy for a run on several. No method calls back before the loop runs again.
class EmbeddedController {
 public:
  struct Callbacks {
    std::function<void(LinkId, wire::ToNode)> send;
    // Optional. The controller has given this link up.
    std::function<void(LinkId)> drop;
    // Optional.
    std::function<void(JobId)> on_job_end;
  };

  EmbeddedController(Loop& loop, Callbacks callbacks);

  // The first job's number is rankrun's pid, which tells it from others on this host.
  Result<> start(pid_t rankrun, int64_t silence_limit_ns);

  void link_opened(LinkId link, Controller::Peer peer);
  void receive(LinkId link, wire::FromNode message);
  void link_closed(LinkId link);
  void lose_node(std::string name, std::string why);

 private:
  void flush();

  Loop& loop_;
  Callbacks callbacks_;
  std::unique_ptr<Controller> controller_;
  std::deque<v1::JobSummary> ended_;
  Timer deadline_;
};

}  // namespace rankd
