#pragma once

#include <memory>

#include "lib/client/job_link.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Starts a controller and a node inside this process, and returns a link to them. The machine's
// GPUs are looked for only if `spec` needs some. A dry run starts no shepherd.
Result<std::unique_ptr<JobLink>> link_to_this_host(Loop& loop, const v1::JobSpec& spec,
                                                   bool dry_run);

}  // namespace rankd
