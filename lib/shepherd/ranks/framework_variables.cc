#include "lib/shepherd/ranks/framework_variables.h"

#include <fmt/ranges.h>
#include <netdb.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/tcp.h"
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
  // CUDA may show a process only the first MIG instance of a list.
  if (is_mig_name(devices_of(map.binding(local)).front())) return 0;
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

std::string first_host_address(const JobMap& map) {
  if (map.hosts.size() == 1 || map.launch.loopback()) return "127.0.0.1";
  const std::string& known = map.launch.first_address();
  return known.empty() ? map.hosts[map.node_of[0]] : known;
}

// Connecting a datagram socket sends nothing, and makes the kernel choose the local address.
std::string own_address_for_peers(const JobMap& map) {
  const wire::Launch& launch = map.launch;
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* peer = nullptr;
  if (launch.loopback() || !launch.first_address().empty() || launch.other_address().empty() ||
      getaddrinfo(launch.other_address().c_str(), "9", &wanted, &peer) != 0) {
    return first_host_address(map);
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(peer, freeaddrinfo);
  const Fd probe(socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage ours{};
  socklen_t size = sizeof(ours);
  auto* address = reinterpret_cast<sockaddr*>(&ours);
  const bool is_routed = connect(probe.get(), peer->ai_addr, peer->ai_addrlen) == 0 &&
                         getsockname(probe.get(), address, &size) == 0;
  return is_routed ? numeric_host(address) : first_host_address(map);
}

std::string torch_error_file(const JobMap& map, Rank rank) {
  return fmt::format("{}/error.{}.json", map.launch.scratch(), rank.value);
}

void set_torch_run_variables(const v1::JobSpec& spec, uint64_t job, Environment& environment) {
  Environment given;
  given.put_all(spec.environment());
  std::string id(given.get("TORCHELASTIC_RUN_ID").value_or(""));
  if (id.empty()) {
    id = std::to_string(job);
  } else if (spec.has_task()) {
    id += fmt::format("-{}", spec.task().index());
  }
  environment.set("TORCHELASTIC_RUN_ID", id);
  environment.set("TORCHELASTIC_MAX_RESTARTS",
                  given.get("TORCHELASTIC_MAX_RESTARTS").value_or("0"));
}

void set_torch_variables(const JobMap& map, uint32_t local, const Coordinator& master,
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
  set("ROLE_RANK", map.rank(local).value);
  set("ROLE_WORLD_SIZE", map.size());
  environment.set("ROLE_NAME", "default");
  environment.set("TORCHELASTIC_ERROR_FILE", torch_error_file(map, map.rank(local)));
  environment.set_default("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  // A rank with several cores has the variable already.
  if (map.local_size() > 1) environment.set_default("OMP_NUM_THREADS", "1");
  set("TORCHELASTIC_RESTART_COUNT", map.launch.spec().attempt());
  // Rank 0 hosts the store. Under torchrun, the agent may do that instead.
  environment.set("TORCHELASTIC_USE_AGENT_STORE", "False");
  environment.set("MASTER_ADDR", master.address);
  environment.set("MASTER_PORT", master.port);
}

void describe_as_open_mpi_for_jax(const JobMap& map, uint32_t local, Environment& environment) {
  uint32_t sum = 0;
  for (const unsigned char byte : map.launch.name_space()) sum = sum * 31 + byte;
  // JAX chooses among 4,096 ports by the bits from the twelfth up.
  const uint32_t job = (sum % 4096 + 4096) << 12;
  const std::string address = first_host_address(map);
  environment.set("OMPI_MCA_orte_hnp_uri",
                  fmt::format("{}.0;{}://{}:0", job, address.contains(':') ? "tcp6" : "tcp",
                              bracketed(address)));
  // JAX would otherwise take the device whose number is the local rank, which the rank cannot see.
  std::vector<size_t> devices(devices_of(map.binding(local)).size());
  std::iota(devices.begin(), devices.end(), 0);
  if (!devices.empty())
    environment.set_default("JAX_LOCAL_DEVICE_IDS", fmt::to_string(fmt::join(devices, ",")));
}

}  // namespace rankd
