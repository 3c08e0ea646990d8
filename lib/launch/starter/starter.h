// A starter is the program that runs a command on other hosts: ssh, or a scheduler's own launcher,
// which keeps the ranks under the scheduler's limits and in its accounts. rankd uses one to start
// its daemons where there is no system cluster.
//
// Each kind of starter is one file in kinds/, and the build finds every file there.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/model/formats/login.h"

namespace rankd {

using Argv = std::vector<std::string>;

// One run of a starter, and the hosts on which it starts the command.
struct StarterCommand {
  std::vector<std::string> hosts;
  Argv argv;
};

struct StartRequest {
  std::span<const std::string> hosts;
  const Logins& logins;
  // What is to run once on each host. It takes "--name HOST", which a starter must append unless
  // the command can learn the host's name from the scheduler.
  Argv command;
  // A remote shell gets "USER@HOST" in place of "-l USER HOST".
  bool joins_user_to_host = false;
  // How long the head waits for a silent host. 0 is the default.
  uint64_t silence_limit_ms = 0;

  Argv command_for(const std::string& host) const;
};

// Makes command lines, and does not run them.
class Starter {
 public:
  // `rsh` is the user's choice of starter and its options. If that is empty or begins with
  // kDefaultStarter, the starter is that of the scheduler whose allocation `environment` is inside,
  // and otherwise ssh. A program of no known kind is taken to work like ssh.
  static std::unique_ptr<Starter> choose(Argv rsh, Environment environment);

  // `program` is the starter's name and the options that go before ours.
  Starter(Argv program, Environment environment)
      : program_(std::move(program)), environment_(std::move(environment)) {}
  virtual ~Starter() = default;

  // Fails if a login names another user, and this starter cannot change the user.
  Result<std::vector<StarterCommand>> commands(const StartRequest& request) const;

  // The variables with which the commands must be run.
  virtual const Environment& environment() const { return environment_; }
  // Whether the starter carries the command's stdin or its output. If not, the command gets its
  // secrets in a file.
  virtual bool passes_input() const { return true; }
  // Whether the starter takes a connection for each host, and can also be run on a host that it has
  // reached.
  virtual bool can_form_tree() const { return false; }

 protected:
  virtual bool can_change_user() const { return false; }
  // `request` has at least one host.
  virtual Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const = 0;

  const Argv& program() const { return program_; }
  // One run for each host: program(), then that host's `arguments`.
  std::vector<StarterCommand> once_for_each_host(
      const StartRequest& request,
      const std::function<Argv(const std::string& host)>& arguments) const;

 private:
  Argv program_;
  Environment environment_;
};

// Wraps one of rankd's commands in a shell script that finds the program on another host: at the
// command's own path, or else in `prefix`/bin unless `prefix` is empty, or else on that host's
// PATH. The script also exports `variable`, a NAME=VALUE. Options may be appended to the result,
// each with its value.
Argv found_on_each_host(const Argv& command, const std::string& prefix,
                        const std::string& variable);

// Runs a starter with these descriptors as its stdin, and as its stdout and stderr.
Result<Child> run_starter(const StarterCommand& command, Environment environment, int input,
                          int output);

// What the file kinds/NAME.cc defines, as starter_kinds::NAME.
struct StarterKind {
  // The names of the programs that are of this kind, with spaces between them.
  std::string_view programs;
  // The starter and its options if `environment` is inside this scheduler's allocation. Otherwise
  // empty.
  Argv (*default_program)(const Environment& environment);
  std::unique_ptr<Starter> (*make)(Argv&& program, Environment&& environment);
};

template <typename Kind>
std::unique_ptr<Starter> make_starter(Argv&& program, Environment&& environment) {
  return std::make_unique<Kind>(std::move(program), std::move(environment));
}

// RANKD_STARTER_KINDS is the list of the files in kinds/.
namespace starter_kinds {
extern const StarterKind RANKD_STARTER_KINDS;
}

// The words of `first`, and then those of `second`.
Argv joined(Argv first, const Argv& second);
// For a starter that hands its arguments to a shell on the other host.
Argv quoted_for_shell(Argv words);

}  // namespace rankd
