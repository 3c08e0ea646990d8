// `flux exec`, which names a host by the rank of Flux's broker there.
#include "lib/model/formats/flux.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/shared_command.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

// `flux exec` copies the caller's variables, and knows nothing of GPUs. These words go before a
// command, and replace the caller's device lists with the GPUs that the instance has on that host.
Argv showing_gpus(const std::string& gpus, const Environment& caller) {
  // Flux writes this for a task that has no GPU. Level Zero would read an empty list as all.
  const std::string list = gpus.empty() ? "-1" : gpus;
  const bool has_rocr_list = caller.get("ROCR_VISIBLE_DEVICES").has_value();
  Argv removals{"/usr/bin/env"};
  Argv settings;
  for (const std::string name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
                                 "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}) {
    if (!caller.get(name)) continue;
    if (has_rocr_list && (name == "HIP_VISIBLE_DEVICES" || name == "GPU_DEVICE_ORDINAL")) {
      // These are positions in ROCR_VISIBLE_DEVICES.
      removals.insert(removals.end(), {"-u", name});
    } else {
      settings.push_back(fmt::format("{}={}", name, list));
    }
  }
  if (settings.empty()) settings.push_back("CUDA_VISIBLE_DEVICES=" + list);
  return joined(std::move(removals), settings);
}

class FluxStarter : public Starter {
 public:
  using Starter::Starter;

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    const std::vector<FluxBroker> brokers = RANKD_TRY(ask_flux());
    // A Flux that was built without a vendor's library sees no GPUs, and then grants none either.
    const bool grants_gpus =
        std::ranges::any_of(brokers, [](const FluxBroker& each) { return !each.gpus.empty(); });
    // The hosts that have the same GPUs can share a command, whose ranks must ascend.
    std::map<std::string, std::map<uint32_t, std::string>> hosts_by_gpus;
    for (const std::string& host : request.hosts) {
      const auto broker = std::ranges::find_if(
          brokers, [&](const FluxBroker& each) { return is_same_host(each.host, host); });
      if (broker == brokers.end()) return fail("the Flux instance has no host {} that is up", host);
      const auto [named, is_new] = hosts_by_gpus[broker->gpus].try_emplace(broker->rank, host);
      if (!is_new) return fail("{} and {} name one host; use one name", named->second, host);
    }
    std::vector<StarterCommand> commands;
    for (const auto& [gpus, hosts] : hosts_by_gpus) {
      const Argv prefix = grants_gpus ? showing_gpus(gpus, environment()) : Argv();
      for (SharedCommand& command : commands_for(hosts, request)) {
        const std::string ranks = fmt::format("--rank={}", fmt::join(command.keys, ","));
        commands.push_back({std::move(command.hosts),
                            joined(joined(program(), {ranks}), joined(prefix, command.argv))});
      }
    }
    return commands;
  }

  std::vector<SharedCommand> commands_for(const std::map<uint32_t, std::string>& host_of_rank,
                                          const StartRequest& request) const {
    std::vector<KeyedHost> hosts;
    hosts.reserve(host_of_rank.size());
    for (const auto& [rank, host] : host_of_rank) hosts.push_back({std::to_string(rank), host});
    if (needs_shared_commands(request, environment()))
      return share_command(request, "flux getattr rank", hosts);
    std::vector<SharedCommand> commands;
    commands.reserve(hosts.size());
    for (const auto& [rank, host] : hosts)
      commands.push_back({{rank}, {host}, request.command_for(host)});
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
