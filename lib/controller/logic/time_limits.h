#pragma once

#include <cstdint>
#include <set>

#include "lib/controller/logic/samplings.h"

namespace rankd {

// Stops a job that has run too long, has been silent too long, or has lost its launcher. Where the
// job asks for them, it records the ranks' stacks first.
class TimeLimits {
 public:
  TimeLimits(JobTable& jobs, Samplings& samplings, const int64_t& now_ns)
      : jobs_(jobs), samplings_(samplings), now_ns_(now_ns) {}

  // Each of these two gives the time at which it is next due.
  int64_t check(Job& job);
  int64_t check_idle_jobs();

  // A shepherd says whether its ranks have been silent for the job's limit.
  void handle_idleness(Job& job, uint32_t node, bool idle);
  // What a node has said of that holds only while it is in contact.
  void node_gone(const Node& node);

 private:
  int64_t check_launcher(Job& job);
  int64_t check_overrun(Job& job);
  int64_t idle_from(const Job& root);
  void stop_with_stacks(Job& job, StopOrder order);

  JobTable& jobs_;
  Samplings& samplings_;
  const int64_t& now_ns_;
  // The submitted jobs of which some node has been idle.
  std::set<JobId> idling_;
};

}  // namespace rankd
