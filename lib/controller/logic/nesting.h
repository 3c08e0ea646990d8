#pragma once

#include "rankd/wire/node.pb.h"

namespace rankd {

// Whether a rank of a running job has submitted this job to run on that rank's own cores and GPUs.
// Such a job skips the queue and does not count against the limit on running jobs, since its parent
// has waited and is counted.
inline bool runs_within_parent(const wire::JobHeader& header, const v1::JobSpec& spec) {
  return header.parent() != 0 && !header.has_spawner() && spec.placement().within_parent();
}

}  // namespace rankd
