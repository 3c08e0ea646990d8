// The kinds of job whose shepherds exchange something before any rank starts.
#pragma once

#include "rankd/v1/job.pb.h"

namespace rankd {

// Whether preloaded files travel with this job, and are not copied from another job.
inline bool brings_files(const v1::JobSpec& spec) {
  return spec.has_preload() && spec.preload().carrier() == 0;
}

// Whether the job only keeps its preloaded files on its hosts, for a sweep's tasks to copy. Such a
// job starts no process, and takes up no core.
inline bool only_holds_files(const v1::JobSpec& spec) {
  return brings_files(spec) && spec.preload().holds_only();
}

// Each shepherd of such a job stays until all ranks have ended, as it does after wire-up, because
// another node may still need data that passes through the shepherd.
inline bool needs_preparation(const v1::JobSpec& spec) {
  return brings_files(spec) || spec.environment_preset() != v1::ENVIRONMENT_PRESET_NONE ||
         !spec.restarts().check().empty();
}

}  // namespace rankd
