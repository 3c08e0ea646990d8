#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/base/os/deadline.h"
#include "lib/client/cluster_client.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The jobs of a tether's rankd, for a tether that has to end them. They are found in rankd's job
// folders, because a scheduler's SIGTERM may have ended rankd and the controller too. Only its loop
// may call it.
class TetheredJobs {
 public:
  // The two paths are rankd's state folder and its socket.
  TetheredJobs(Loop& loop, const std::string& state_folder, std::string socket);

  // Has the controller cancel each job, or sends the ranks SIGTERM if the controller has not
  // answered after 2 s. Returns at once, with the longest of the jobs' grace periods.
  std::chrono::milliseconds cancel();
  bool have_ended() const;
  // Removes the jobs' scratch folders, and stops cancelling. Their processes must be gone.
  void discard();

 private:
  // The jobs whose end the controller has yet to acknowledge.
  std::vector<wire::JobFile> list() const;
  void ask_controller();

  std::string jobs_folder_;
  ClusterClient client_;
  std::set<uint64_t> cancelled_;
  Deadline controller_deadline_{0};
  bool has_signalled_ranks_ = false;
  Timer retry_timer_;
};

}  // namespace rankd
