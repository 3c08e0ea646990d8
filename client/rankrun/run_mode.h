// Where a run's jobs go: to a standing cluster, or to a controller of the run's own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/base/os/environment.h"
#include "lib/cli/options/invocation.h"
#include "lib/model/deployment/deployment.h"

namespace rankd {

struct RunMode {
  // The socket of the standing cluster that is to be used, whether personal or the system's.
  std::optional<std::string> socket;
  // With no such cluster, the mode of the run's own controller: kStandalone or kJobDaemons.
  Deployment::Mode own = Deployment::Mode::kStandalone;
  // The cluster's job that rankrun is a rank of, or 0.
  uint64_t parent = 0;
  // Why this mode was chosen, for --verbose.
  std::string explanation;
};

// Also fits `run` to the mode, so that a rankrun inside one of its ranks makes the same choice.
RunMode choose_run_mode(Invocation& run, const Environment& environment);

// Refuses the options that need a standing cluster, if the run has none.
Result<> check_run_mode(const Invocation& run, const RunMode& mode);

// Whether the run is a sweep whose tasks hold no cores. The controller's queue never makes such
// tasks wait, so rankrun must limit their number itself.
bool tasks_share_cores(const Invocation& run, const RunMode& mode);

}  // namespace rankd
