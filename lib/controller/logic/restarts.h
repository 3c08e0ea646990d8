#pragma once

#include <vector>

#include "lib/controller/logic/submissions.h"

namespace rankd {

// Acts on the retry policy when a job ends. The decision goes into the job's result. The next
// attempt of a detached job is made in the same commit as that end, so that no crash comes between
// the two. An attached job's next attempt comes from its rankrun. Either way, the job's cores stay
// held over until the next attempt has claimed its own.
class Restarts {
 public:
  Restarts(const int64_t& now_ns, Deadlines& deadlines, Ledger& ledger, JobTable& jobs,
           JobQueue& queue, Submissions& submissions)
      : now_ns_(now_ns),
        deadlines_(deadlines),
        ledger_(ledger),
        jobs_(jobs),
        queue_(queue),
        submissions_(submissions) {}

  // Call this just before the job's end is recorded.
  void handle_ending(const Job& job, v1::JobResult& result);
  // Hands the attempts that handle_ending() has made to the queue. Returns whether there were any.
  bool admit_new_attempts();

 private:
  const int64_t& now_ns_;
  Deadlines& deadlines_;
  Ledger& ledger_;
  JobTable& jobs_;
  JobQueue& queue_;
  Submissions& submissions_;
  std::vector<JobId> new_attempts_;
};

}  // namespace rankd
