#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <memory>

#include "lib/base/loop/loop.h"
#include "lib/controller/logic/controller.h"
#include "lib/model/deployment/deployment.h"

namespace rankd {

// A controller with no store, for the jobs of one rankrun. It runs inside that rankrun for a run on
// one host, and inside the lead proxy for a run on several. No method calls back before the loop
// runs again.
class EmbeddedController {
 public:
  struct Callbacks {
    std::function<void(LinkId, wire::ToNode)> send;
    // Optional. The controller has given this link up, and the owner is to close it.
    std::function<void(LinkId)> drop;
    // Optional.
    std::function<void(JobId)> on_job_end;
  };

  EmbeddedController(Loop& loop, Callbacks callbacks);

  // `rankrun` is the pid of the run's rankrun. It becomes the first job's id, so that runs on one
  // host have different ids. A `silence_limit_ms` of 0 is the default.
  Result<> start(const Deployment& deployment, pid_t rankrun, uint32_t silence_limit_ms = 0);

  void link_opened(LinkId link, Controller::Peer peer);
  void receive(LinkId link, wire::FromNode message);
  void link_closed(LinkId link);
  // Declares a node down at once, without waiting for the silence limit.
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
