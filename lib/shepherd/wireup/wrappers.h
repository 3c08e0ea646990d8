// What stands between the shepherd and a rank's MPI library, as far as the rank's command tells.
//
// The survey reads the command's words, and the scripts that its first words name. It cannot see a
// wrapper that is called in any other way, and WireupWatch reports the ranks that then go astray.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/model/command/rank_command.h"

namespace rankd {

struct Wrappers {
  // Python's subprocess, podman and docker pass on no descriptor but the standard three.
  bool may_close_descriptors = false;

  // The command mentions the runtime, or the rank's variables show that it is installed.
  bool may_run_apptainer = false;
  bool may_run_singularity = false;
  // The rank's own program is one of those two.
  bool starts_with_runtime = false;

  // What the runtime's options take from the rank.
  bool clears_environment = false;
  // The container has neither the host's /dev/shm nor its /tmp.
  bool hides_scratch = false;
  // Each rank has a /dev/shm of its own.
  bool separates_shared_memory = false;
  // Two ranks of a host may see themselves under the same pid.
  bool separates_pids = false;
  // The ranks of a host cannot read each other's memory, or open each other's descriptors.
  bool separates_processes = false;
};

// `variables` are those that the job's ranks inherit.
Wrappers find_wrappers(const RankCommand& command, const Environment& variables);

// Remembers the wrappers of each program of a job, so that its ranks share one survey. The
// variables must outlive this object.
class WrapperSurvey {
 public:
  explicit WrapperSurvey(const Environment& variables) : variables_(variables) {}

  const Wrappers& of(const RankCommand& command);

 private:
  const Environment& variables_;
  std::map<std::vector<std::string>, Wrappers> by_command_;
};

}  // namespace rankd
