#pragma once

#include <cstdint>

#include "lib/controller/logic/samplings.h"

namespace rankd {

// Stops a job that has run too long, has written nothing for too long, or has lost its launcher.
// If the job asks for the ranks' stacks, they are recorded first. It also sends a job's warning.
class TimeLimits {
 public:
  TimeLimits(JobTable& jobs, Samplings& samplings, Deadlines& deadlines, const int64_t& now_ns)
      : jobs_(jobs), samplings_(samplings), deadlines_(deadlines), now_ns_(now_ns) {}

  // These two handle the deadlines kTimeLimit and kIdleLimit. Each stops the job if the limit is
  // reached, and otherwise sets the deadline again. So an early call is harmless.
  void check_wall_time(Job& job);
  void check_idleness(Job& root);
  // Handles the deadline kLauncherReturn.
  void give_up_launcher(Job& job);

  // A shepherd reports whether its ranks have written nothing for the job's idle limit.
  void handle_idleness(Job& job, uint32_t node, bool idle);

 private:
  int64_t warn_if_due(Job& job, int64_t stop_ns);
  void stop_for_timeout(Job& job, uint64_t timeout_ms);
  int64_t idle_from(const Job& root);
  void stop_with_stacks(Job& job, StopOrder order);

  JobTable& jobs_;
  Samplings& samplings_;
  Deadlines& deadlines_;
  const int64_t& now_ns_;
};

}  // namespace rankd
