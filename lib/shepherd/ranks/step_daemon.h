#pragma once

#include <sys/types.h>

#include <optional>

namespace rankd {

// The slurmstepd that this process runs under. That daemon signals a step's processes one by one,
// and does not sleep in between. So while all its threads sleep, no signal is on its way to us.
class StepDaemon {
 public:
  // Looks among this process's ancestors.
  static std::optional<StepDaemon> find();

  // Whether a thread of the daemon is running, or is waiting for a CPU or for a disk.
  bool is_awake() const;

 private:
  explicit StepDaemon(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace rankd
