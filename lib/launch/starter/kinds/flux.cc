// `flux exec`, which names a host by the rank of Flux's broker there.
#include "lib/model/formats/flux.h"

#include <algorithm>

#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

class FluxStarter : public Starter {
 public:
  using Starter::Starter;

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    const std::vector<FluxBroker> brokers = RANKD_TRY(ask_flux());
    std::vector<StarterCommand> commands;
    for (const std::string& host : request.hosts) {
      const auto broker = std::ranges::find_if(
          brokers, [&](const FluxBroker& each) { return is_same_host(each.host, host); });
      if (broker == brokers.end()) return fail("the Flux instance has no host {} that is up", host);
      Argv argv = joined(program(), {fmt::format("--rank={}", broker->rank)});
      // `flux exec` copies this host's variables, and knows nothing of that host's GPUs.
      if (!broker->gpus.empty())
        argv = joined(argv, {"/usr/bin/env", "CUDA_VISIBLE_DEVICES=" + broker->gpus});
      commands.push_back({{host}, joined(argv, request.command_for(host))});
    }
    return commands;
  }
};

Argv default_flux_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kFlux) return {};
  return {"flux", "exec"};
}

}  // namespace

const StarterKind starter_kinds::flux{"flux", default_flux_program, make_starter<FluxStarter>};

}  // namespace rankd
