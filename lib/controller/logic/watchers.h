#pragma once

#include <cstdint>
#include <map>

#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// Knows which job each client follows, and which client is each job's launcher. The launcher is the
// rankrun that gets the job's output, and the job is stopped when its launcher is gone.
class Watchers {
 public:
  Watchers(const ControllerSettings& settings, const int64_t& now_ns, Deadlines& deadlines,
           Actions& actions, JobTable& jobs)
      : settings_(settings),
        now_ns_(now_ns),
        deadlines_(deadlines),
        actions_(actions),
        jobs_(jobs) {}

  // Sends the job's events from `offset` on. With `follow`, the later ones are sent as they come.
  void watch(ClientId client, Job& job, uint64_t offset, bool follow);
  // Makes the client the job's launcher, in place of any earlier one, and has it follow the job.
  void attach_launcher(ClientId client, Job& job, uint64_t offset);

  // Gives the job's launcher the silence limit to attach again.
  void await_launcher(JobId job);

  // The client has exited. If it was a job's launcher, that job is killed.
  void client_gone(ClientId client);
  // A node's link has broken. The node's clients may still be running, so each launcher among them
  // has the silence limit to attach again.
  void link_gone(LinkId link);

 private:
  const ControllerSettings& settings_;
  const int64_t& now_ns_;
  Deadlines& deadlines_;
  Actions& actions_;
  JobTable& jobs_;
  std::map<ClientId, JobId> watching_;
};

}  // namespace rankd
