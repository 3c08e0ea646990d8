#pragma once

#include <sys/types.h>

#include <string>

#include "lib/base/core/ids.h"

namespace rankd {

// How a NodeRuntime tells the spool quota of its jobs. The quota may respond by calling the
// runtime's cut_output() or kill_shepherd(), also from within these calls.
class SpoolWatch {
 public:
  virtual ~SpoolWatch() = default;

  // The job has a shepherd, and may have a spool of this name. `is_new` is false if an earlier
  // daemon started the job.
  virtual void watch(JobId job, const std::string& name, uid_t owner, bool is_new) = 0;
  // Looks at the job's spool now, and says whether it has stayed within the limits.
  virtual bool is_whole(JobId job) = 0;
  // No process of the job is left.
  virtual void finish(JobId job) = 0;
};

}  // namespace rankd
