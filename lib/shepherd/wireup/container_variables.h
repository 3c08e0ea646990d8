// Carries a rank's variables into an Apptainer or Singularity container.
//
// With --cleanenv or --containall, those runtimes drop every variable NAME that has no copy called
// APPTAINERENV_NAME or SINGULARITYENV_NAME. A copy also overrides whatever a wrapper script or a
// nested launcher later sets NAME to, so a rank gets no more copies than its wrappers call for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/shepherd/wireup/job_map.h"
#include "lib/shepherd/wireup/wrappers.h"

namespace rankd {

// Where a container that has a /dev/shm of its own finds the job's scratch folder. Apptainer mounts
// nothing under /dev but at the host's own path, and then cannot make the mount point.
inline constexpr std::string_view kScratchInContainer = "/tmp/.rankd";

// Adds the copies to `entries`, a rank's whole environment, and removes any that were made for an
// outer or a spawning job. `inherited` has the variables that the rank got from its caller.
void pass_into_container(const Wrappers& wrappers, const JobMap& map, const Environment& inherited,
                         std::vector<std::string>& entries);

}  // namespace rankd
