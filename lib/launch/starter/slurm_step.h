// The srun commands of rankd's own steps. They take nothing from the job's other steps, and are not
// shaped by the variables that describe the user's tasks.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"

namespace rankd {

struct SlurmStep {
  std::vector<std::string> hosts;
  // The srun command line. The caller appends the command that is to run once on each host.
  std::vector<std::string> argv;
};

class SlurmSteps {
 public:
  // `srun` is the program and the user's options for it. It is run once, to ask what it can do.
  SlurmSteps(std::vector<std::string> srun, const Environment& job);

  // What srun must be run with.
  const Environment& environment() const { return environment_; }

  // The steps for rankd's daemons, with all that the job has on these hosts. There is one step, or
  // one for each component of a heterogeneous job.
  Result<std::vector<SlurmStep>> for_daemons(std::span<const std::string> hosts) const;
  // The step that relays signals. It runs on the job's first host, with no GPU.
  Result<SlurmStep> for_relay() const;

 private:
  SlurmStep step(std::vector<std::string> hosts, size_t component) const;

  std::vector<std::string> srun_;
  std::vector<Environment> components_;
  Environment environment_;
  bool has_external_launcher_;
};

}  // namespace rankd
