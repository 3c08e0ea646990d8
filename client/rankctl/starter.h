// The commands that start a tether on other hosts: ssh, or a scheduler's own, which keeps the ranks
// under its limits and in its accounts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/os/environment.h"

namespace rankd {

struct StarterCommand {
  std::vector<std::string> hosts;
  std::vector<std::string> argv;
};

class Starter {
 public:
  // `rsh` is the user's choice, or empty.
  Starter(std::vector<std::string> rsh, Environment environment);

  bool passes_input() const { return kind_ != Kind::kPbs; }
  const Environment& environment() const { return environment_; }

  // `tether` is the command to run there, less the host's name.
  std::vector<StarterCommand> commands(std::span<const std::string> hosts,
                                       const std::vector<std::string>& tether) const;

 private:
  enum class Kind { kShell, kSlurm, kLsf, kPbs };

  Kind kind_ = Kind::kShell;
  std::vector<std::string> words_;
  Environment environment_;
};

}  // namespace rankd
