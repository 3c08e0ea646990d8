// PBS Professional's pbs_tmrsh, and Torque's pbsdsh. The two schedulers set the same variables.
#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/spawn.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

bool is_on_path(const std::string& program, const Environment& environment) {
  return std::ranges::any_of(helper_paths(program, environment),
                             [](const auto& path) { return access(path.c_str(), X_OK) == 0; });
}

class PbsStarter : public Starter {
 public:
  using Starter::Starter;
  bool passes_input() const override { return false; }

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    const bool is_torque = split(program().front(), '/').back() == "pbsdsh";
    return once_for_each_host(request, [&](const std::string& host) {
      return joined(is_torque ? Argv{"-h", host} : Argv{host}, request.command_for(host));
    });
  }
};

Argv default_pbs_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kPbs) return {};
  // PBS Professional has both programs, and its pbsdsh cannot name a host.
  const bool is_torque = !is_on_path("pbs_tmrsh", environment) && is_on_path("pbsdsh", environment);
  return {is_torque ? "pbsdsh" : "pbs_tmrsh"};
}

}  // namespace

const StarterKind starter_kinds::pbs{"pbs_tmrsh pbsdsh", default_pbs_program,
                                     make_starter<PbsStarter>};

}  // namespace rankd
