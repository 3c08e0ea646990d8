#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// One run of the job's Restarts.check on this host. The command gets the job's variables, directory
// and limits, and is bound to no rank's CPUs or GPUs. Use it only on the loop's thread.
class HostCheck {
 public:
  // `on_done` gets the reason for a failure, which ends with the command's last line of output.
  HostCheck(Loop& loop, const JobMap& map, std::function<void(Result<>)> on_done);
  HostCheck(const HostCheck&) = delete;
  ~HostCheck();

  // Unless this fails, `on_done` follows.
  Result<> start(bool standalone);
  // Whether the process is the check's, which nobody else may reap.
  bool owns(pid_t pid) const { return pid == pid_; }
  std::chrono::milliseconds time_limit() const;

 private:
  void read_output();
  void handle_exit();
  void finish(const std::string& failure);

  Loop& loop_;
  const JobMap& map_;
  std::function<void(Result<>)> on_done_;
  // 0 unless the command runs.
  pid_t pid_ = 0;
  std::optional<FdWatch> exit_watch_;
  std::optional<FdWatch> output_;
  std::string tail_;
  Timer limit_timer_;
};

}  // namespace rankd
