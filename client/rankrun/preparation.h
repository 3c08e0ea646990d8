// The steps of a run that need no cluster. They come first, so that a mistake starts no daemon.
#pragma once

#include <memory>

#include "lib/base/os/environment.h"
#include "lib/session/run/prepared_sweep.h"

namespace rankd {

// Adds to `run` what the ranks inherit from this process, and the files to preload. For a sweep, it
// also reads the items and opens the journal. For a single job it returns null.
Result<std::unique_ptr<PreparedSweep>> prepare_run(Invocation& run);

// Has the ranks ignore the signals that rankrun's caller has left ignored. Call this before rankrun
// changes any signal's action.
void add_ignored_signals(v1::JobSpec& spec);

// Makes this process, and the daemons that it starts on this host, keep their files in `folder`.
void use_temporary_root(const std::string& folder);

// Tells a job with --warn-signal when its scheduler will end it, and refuses a warning that could
// never be sent. A cluster may have a time limit of its own. Call this after prepare_run(), since a
// journal must not take the date for one of the sweep's options.
Result<> prepare_warning(Invocation& run, const Environment& environment, bool has_cluster);

}  // namespace rankd
