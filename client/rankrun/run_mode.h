// Where a run's jobs go: to a standing cluster, or to a controller of the run's own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/cli/options/command_line.h"

namespace rankd {

struct RunMode {
  // The cluster's. Without one, the run is standalone or starts its own daemons.
  std::optional<std::string> socket;
  // The cluster's job that rankrun is a rank of, or 0.
  uint64_t parent = 0;
  // For --verbose.
  std::string explanation;
};

// Also fits run.spec to the mode, so that a rankrun inside one of its ranks chooses alike.
RunMode choose_run_mode(Invocation& run, const Environment& environment);

}  // namespace rankd
