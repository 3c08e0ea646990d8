#pragma once

#include <cstdint>
#include <map>

#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// Knows which job each client follows, and which client is each job's launcher: the rankrun that
// gets its output, and without which it is stopped.
class Watchers {
 public:
  Watchers(const ControllerSettings& settings, const int64_t& now_ns, Actions& actions,
           JobTable& jobs)
      : settings_(settings), now_ns_(now_ns), actions_(actions), jobs_(jobs) {}

  // Sends the job's events from `offset` on. With `follow`, the later ones are sent as they come.
  void watch(ClientId client, Job& job, uint64_t offset, bool follow);
  // Makes the client the job's launcher, in place of any earlier one, and has it follow the job.
  void attach_launcher(ClientId client, Job& job, uint64_t offset);

  // The client has exited. If it was a job's launcher, that job is killed.
  void client_gone(ClientId client);
  // A node's link has broken. Its clients may still be running, so the jobs that they launched get
  // the silence limit for them to attach again.
  void link_gone(LinkId link);

 private:
  const ControllerSettings& settings_;
  const int64_t& now_ns_;
  Actions& actions_;
  JobTable& jobs_;
  std::map<ClientId, JobId> watching_;
};

}  // namespace rankd
