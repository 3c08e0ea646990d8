#pragma once

#include <functional>

#include "lib/base/loop/worker.h"
#include "lib/service/daemon/daemon_start.h"

namespace rankd {

// Reads a daemon's configuration file again on each SIGHUP, including a SIGHUP that came while the
// daemon was starting. The keys that can change are stored in the running configuration, and
// changes to other keys are logged. A file that `--check-config` would refuse changes nothing. Only
// the main thread may make a ConfigReload, which must last until the process exits.
template <typename Config>
class ConfigReload {
 public:
  // Called with the file's settings, on a thread that may block. The returned task runs on the loop
  // once the running configuration has the new settings, and passes them on to the daemon's parts.
  using Prepare = std::function<Result<Task>(const Config&)>;

  ConfigReload(Loop& loop, Config& running, ConfigCheck<Config> check, Prepare prepare);
  ConfigReload(const ConfigReload&) = delete;

 private:
  void begin();
  Result<Task> read();
  void adopt(const Config& fresh, Task pass_on);

  Loop& loop_;
  Config& running_;
  ConfigCheck<Config> check_;
  Prepare prepare_;
  bool is_reading_ = false;
  // Another SIGHUP has come during the reading, so the file may have changed since.
  bool is_wanted_again_ = false;
  // The file, the certificates and the user database may be on the network.
  Worker reader_;
  SignalWatch hangup_;
};

}  // namespace rankd
