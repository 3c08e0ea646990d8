// ssh, and any other remote shell that takes a host and a command, such as rsh.
#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

constexpr const char* kSshProbeOption = "ServerAliveInterval=30";
constexpr uint64_t kSshProbeGapMs = 30'000;

class SshStarter : public Starter {
 public:
  using Starter::Starter;
  bool can_form_tree() const override { return true; }

 private:
  bool can_change_user() const override { return true; }

  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    std::vector<StarterCommand> commands;
    for (const std::string& host : request.hosts) {
      Login login = request.logins.find(host);
      std::string target = host;
      if (request.joins_user_to_host && !login.user.empty())
        target.insert(0, std::exchange(login.user, {}) + "@");
      const Argv argv = joined(joined(with_options_for(login), patience_for(request)), {target});
      commands.push_back({{host}, joined(argv, quoted_for_shell(request.command_for(host)))});
    }
    return commands;
  }

  // ssh exits after three unanswered probes, and its host is then lost. So a longer silence limit
  // needs more of them.
  Argv patience_for(const StartRequest& request) const {
    const uint64_t probes = request.silence_limit_ms / kSshProbeGapMs + 2;
    if (probes <= 3 || std::ranges::count(program(), kSshProbeOption) == 0) return {};
    return {"-o", fmt::format("ServerAliveCountMax={}", probes)};
  }

  Argv with_options_for(const Login& login) const {
    Argv options;
    if (!login.user.empty()) options = {"-l", login.user};
    if (login.port != 0) options = joined(options, {"-p", std::to_string(login.port)});
    // Of two ports or users, ssh takes the first, and the host's own must win.
    Argv argv = program();
    const bool is_ssh = split(argv.front(), '/').back() == "ssh";
    argv.insert(is_ssh ? argv.begin() + 1 : argv.end(), options.begin(), options.end());
    return argv;
  }
};

Argv default_ssh_program(const Environment& environment) {
  if (find_scheduler(environment)) return {};
  return {"ssh", "-x", "-o", kSshProbeOption};
}

}  // namespace

const StarterKind starter_kinds::ssh{"ssh", default_ssh_program, make_starter<SshStarter>};

}  // namespace rankd
