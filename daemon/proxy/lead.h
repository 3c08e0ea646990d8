// The proxy on rankrun's host. It is the job's controller, that host's node, and the socket on
// which rankrun is a client. lib/client/job_daemons.h says how rankrun talks to it.
#pragma once

#include <string>
#include <vector>

namespace rankd {

struct LeadOptions {
  std::string hosts;
  std::vector<std::string> rsh;
  bool verbose = false;
  bool needs_gpus = false;
};

// Returns, once nothing is left on any host, whether they had all joined.
bool run_lead(const LeadOptions& options);

}  // namespace rankd
