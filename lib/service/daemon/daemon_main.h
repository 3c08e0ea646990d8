// The main loop and the state folder of rankd and rankctld.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/service/daemon/daemon_notify.h"
#include "lib/service/daemon/daemon_start.h"

namespace rankd {

// Calls `start`, runs the loop until SIGTERM or SIGINT, calls `stop`, and exits. Jobs go on: to
// jobs and to the other daemons, a stop looks the same as a crash.
[[noreturn]] void run_daemon(const std::function<Result<>(Loop&)>& start,
                             const std::function<void()>& stop = nullptr);

// Makes the folder, and keeps other daemons out of it for as long as the descriptor is open.
Result<Fd> lock_state_folder(const std::string& folder, mode_t mode);

}  // namespace rankd
