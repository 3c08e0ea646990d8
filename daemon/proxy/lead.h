// The proxy on rankrun's host. The lead holds the job's controller, is that host's node, serves the
// socket on which rankrun is a client, and starts the other hosts. lib/client/job_daemons.h says
// how rankrun talks to the lead.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/client/host_access.h"

namespace rankd {

struct LeadOptions {
  // A host list.
  std::string hosts;
  // The user's choice of starter, as Starter::choose() takes it.
  std::vector<std::string> rsh;
  HostAccess access;
  bool verbose = false;
  bool needs_gpus = false;
  bool needs_nics = false;
  // 0 is the default.
  uint32_t silence_limit_ms = 0;
};

// Returns once nothing is left on any host. The result says whether every host had come up.
bool run_lead(const LeadOptions& options);

}  // namespace rankd
