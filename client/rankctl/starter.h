// The commands that start a tether on other hosts: ssh, or a scheduler's own, which keeps the ranks
// under its limits and in its accounts.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/rankctl/slurm_step.h"
#include "lib/formats/login.h"
#include "lib/os/environment.h"

namespace rankd {

struct StarterCommand {
  std::vector<std::string> hosts;
  std::vector<std::string> argv;
};

class Starter {
 public:
  // `rsh` is the user's choice. It may be empty, or begin with kDefaultStarter.
  Starter(std::vector<std::string> rsh, Environment environment);

  bool passes_input() const { return kind_ != Kind::kPbs && kind_ != Kind::kTorque; }
  // What its commands must be run with.
  const Environment& environment() const { return environment_; }

  // `tether` is the command to run there, less the host's name. Fails if a login names another
  // user, and the starter cannot change the user.
  Result<std::vector<StarterCommand>> commands(std::span<const std::string> hosts,
                                               const Logins& logins,
                                               const std::vector<std::string>& tether) const;

 private:
  enum class Kind { kShell, kSlurm, kLsf, kPbs, kTorque, kGridEngine, kFlux };

  Result<std::vector<StarterCommand>> slurm_commands(std::span<const std::string> hosts,
                                                     const std::vector<std::string>& tether) const;
  Result<std::vector<StarterCommand>> flux_commands(std::span<const std::string> hosts,
                                                    const std::vector<std::string>& tether) const;
  StarterCommand host_command(const std::string& host, const Login& login,
                              const std::vector<std::string>& tether) const;

  Kind kind_ = Kind::kShell;
  std::vector<std::string> words_;
  Environment environment_;
  std::optional<SlurmSteps> slurm_;
};

}  // namespace rankd
