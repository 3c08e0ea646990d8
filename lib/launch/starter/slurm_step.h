// The srun commands of rankd's own steps. They take nothing from the job's other steps, and are not
// shaped by the variables that describe the user's tasks.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/launch/starter/starter.h"

namespace rankd {

// Whether the daemon of the host on which srun runs must be in the daemons' step too. The job's
// limits and a fabric's credentials come with a step, and Slurm waits only for a step's processes
// after scancel. A caller that is in a step and needs no other host stays in its own.
bool joins_slurm_step(const Environment& job, bool has_other_hosts);

class SlurmSteps {
 public:
  // `srun` is the program and the user's options for it.
  SlurmSteps(Argv srun, const Environment& job);

  // What srun must be run with.
  const Environment& environment() const { return environment_; }

  // The one step of rankd's daemons. It runs `command` once on each of these hosts, with all that
  // the job has there.
  Result<Argv> for_daemons(std::span<const std::string> hosts, const Argv& command) const;
  // The step that relays signals. It runs `command` on the job's first host, with no GPU.
  Result<Argv> for_relay(const Argv& command) const;

 private:
  Argv options_for(const std::vector<std::string>& hosts, size_t component) const;

  Argv srun_;
  std::vector<Environment> components_;
  Environment environment_;
};

}  // namespace rankd
