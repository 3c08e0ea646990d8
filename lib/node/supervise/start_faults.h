// Decides whether a system node has room for a job, and whose fault it is when a job cannot start.
// A drain lasts until an administrator ends it, so nothing that a user can cause is the node's
// fault. The node only refuses the job then, and takes jobs again once the cause has passed.
#pragma once

#include <string>

#include "lib/base/core/result.h"
#include "lib/node/supervise/handshake.h"

namespace rankd {

// Whether `folder`, which is the daemon's own, can take one more job's files. A full disk is the
// node's fault only if no user can have filled it: the node has no jobs, and the disk holds neither
// /tmp nor another folder in which everybody may write.
Readiness check_state_disk(const std::string& folder, bool has_jobs);

// Whether there is room for a job's shared memory, which any user can use up.
Readiness check_scratch_root();

// For a failure of the daemon's own work, such as making a folder or a cgroup, or starting a
// program. The failure is the node's fault, unless the user is not allowed or something has run
// short.
Readiness judge_failure(const Error& error);

}  // namespace rankd
