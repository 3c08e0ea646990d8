#include "lib/shepherd/ranks/torch_variables.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/model/topology/gpu_device.h"

namespace rankd {
namespace {

// A binding's first variable lists its devices. Any other variable that lists GPUs indexes into
// that list.
std::vector<std::string_view> devices_of(const v1::Binding& binding) {
  if (binding.gpus().empty() || binding.environment().empty()) return {};
  const std::string_view entry = binding.environment(0);
  return split(entry.substr(entry.find('=') + 1), ',');
}

// Gives the index of the rank's first GPU, which is its local rank unless ranks share GPUs.
size_t show_all_gpus(const JobMap& map, uint32_t local, Environment& environment) {
  std::vector<std::string_view> all;
  for (const bool firsts_only : {true, false}) {
    for (uint32_t other = 0; other < map.local_size(); ++other) {
      for (const std::string_view device : devices_of(map.binding(other))) {
        if (std::ranges::count(all, device) == 0) all.push_back(device);
        if (firsts_only) break;
      }
    }
  }
  std::vector<size_t> positions(all.size());
  std::iota(positions.begin(), positions.end(), 0);
  for (bool is_first = true; const std::string_view entry : map.binding(local).environment()) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (std::exchange(is_first, false)) {
      environment.set(name, fmt::to_string(fmt::join(all, ",")));
    } else if (lists_gpus(name)) {
      environment.set(name, fmt::to_string(fmt::join(positions, ",")));
    }
  }
  return std::ranges::find(all, devices_of(map.binding(local)).front()) - all.begin();
}

}  // namespace

std::string torch_run_id(const wire::Launch& launch) {
  Environment variables;
  variables.put_all(launch.spec().environment());
  const std::optional<std::string_view> given = variables.get("TORCHELASTIC_RUN_ID");
  if (!given) return std::to_string(launch.job());
  const v1::JobSpec& spec = launch.spec();
  return spec.has_task() ? fmt::format("{}-{}", *given, spec.task().index()) : std::string(*given);
}

void set_torch_variables(const JobMap& map, uint32_t local, const TorchMaster& master,
                         Environment& environment) {
  const auto set = [&](std::string_view name, uint64_t number) {
    environment.set(name, std::to_string(number));
  };
  const bool has_gpus = !devices_of(map.binding(local)).empty();
  set("RANK", map.rank(local).value);
  set("LOCAL_RANK", has_gpus ? show_all_gpus(map, local, environment) : local);
  set("WORLD_SIZE", map.size());
  set("LOCAL_WORLD_SIZE", map.local_size());
  set("GROUP_RANK", map.launch.node());
  set("GROUP_WORLD_SIZE", map.hosts.size());
  set("TORCHELASTIC_RESTART_COUNT", map.launch.spec().attempt());
  // Rank 0 hosts the store. Under torchrun, the agent may do that instead.
  environment.set("TORCHELASTIC_USE_AGENT_STORE", "False");
  environment.set("MASTER_ADDR", master.address);
  environment.set("MASTER_PORT", master.port);
}

}  // namespace rankd
