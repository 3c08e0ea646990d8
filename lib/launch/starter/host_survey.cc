#include "lib/launch/starter/host_survey.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <map>
#include <memory>
#include <set>
#include <thread>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/fd.h"
#include "lib/base/os/process.h"
#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_name.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/interfaces.h"
#include "lib/launch/starter/slurm_step.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kResolveLimit(1);
constexpr int64_t kConnectLimitMs = 10'000;
// How long a better address may lag behind one that has answered.
constexpr int64_t kHeadStartMs = 200;

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

AddressList resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "1", &hints, &found) != 0) found = nullptr;
  return {found, freeaddrinfo};
}

// The resolver cannot be interrupted, so it gets a thread that may be left behind. The result is
// empty if no answer comes within `limit`.
std::vector<std::string> addresses_of(const std::string& host, std::chrono::milliseconds limit) {
  std::packaged_task<std::vector<std::string>()> lookup([host] {
    std::vector<std::string> addresses;
    const AddressList found = resolve(host);
    for (const addrinfo* entry = found.get(); entry != nullptr; entry = entry->ai_next)
      addresses.push_back(numeric_host(entry->ai_addr));
    return addresses;
  });
  auto answer = lookup.get_future();
  std::thread(std::move(lookup)).detach();
  if (answer.wait_for(limit) != std::future_status::ready) return {};
  return answer.get();
}

bool is_loopback_address(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

// The addresses of `name` may be those of a router that forwards to this machine.
void prefer_addresses_of(const std::string& name, std::vector<std::string>& addresses) {
  std::vector<std::string> preferred = addresses_of(name, kResolveLimit);
  std::erase_if(preferred, is_loopback_address);
  std::erase_if(addresses, [&](const auto& own) { return std::ranges::count(preferred, own) > 0; });
  addresses.insert(addresses.begin(), preferred.begin(), preferred.end());
}

// The two ends of the way to a host. Empty if it is not known.
struct Route {
  std::string from;
  std::string to;
};

Route find_route(const std::string& host) {
  const AddressList target = resolve(host);
  if (!target) return {};
  // Connecting a datagram socket sends nothing; it only has the kernel choose a route.
  const Fd probe(socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage storage{};
  auto* source = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  if (connect(probe.get(), target->ai_addr, target->ai_addrlen) != 0 ||
      getsockname(probe.get(), source, &size) != 0) {
    return {};
  }
  return {portable_address(source), portable_address(target->ai_addr)};
}

// One thread looks up all of the hosts, and may be left behind.
std::vector<Route> find_routes(std::span<const std::string> hosts) {
  std::vector<std::promise<Route>> promises(hosts.size());
  std::vector<std::future<Route>> futures;
  futures.reserve(hosts.size());
  for (std::promise<Route>& promise : promises) futures.push_back(promise.get_future());
  std::thread([names = std::vector(hosts.begin(), hosts.end()),
               answers = std::move(promises)]() mutable {
    for (size_t at = 0; at < names.size(); ++at) answers[at].set_value(find_route(names[at]));
  }).detach();

  const auto deadline = std::chrono::steady_clock::now() + kResolveLimit;
  std::vector<Route> routes;
  routes.reserve(hosts.size());
  for (std::future<Route>& future : futures) {
    const bool known = future.wait_until(deadline) == std::future_status::ready;
    routes.push_back(known ? future.get() : Route());
  }
  return routes;
}

}  // namespace

Result<HostSurvey> survey_hosts(std::span<const std::string> entries, const HostAccess& access) {
  const std::vector<InterfaceAddress> interfaces = RANKD_TRY(list_interfaces());
  auto own =
      RANKD_TRY(within(access.interfaces_source, choose_addresses(interfaces, access.interfaces)));
  HostSurvey survey{.local = host_name(), .addresses = std::move(own)};
  std::vector<std::string> hosts;
  for (const std::string& entry : entries)
    hosts.push_back(RANKD_TRY(survey.logins.parse_host(entry)));
  // Slurm may know this machine by another name.
  const std::string slurm_name(Environment::of_this_process().get("SLURMD_NODENAME").value_or(""));
  const std::vector<Route> routes = find_routes(hosts);
  std::map<std::string, size_t> hosts_by_source;
  std::string listed_name;
  std::set<std::string_view> seen;
  for (size_t at = 0; at < hosts.size(); ++at) {
    const std::string& host = hosts[at];
    const Route& route = routes[at];
    if (!seen.insert(host).second) continue;
    if (is_loopback_name(host)) {
      survey.local_is_listed = true;
    } else if (!is_node_name(host)) {
      return fail("\"{:.80}\" is not a host name", host);
    } else if (is_same_host(host, survey.local) || host == slurm_name ||
               (!route.to.empty() && route.to == route.from)) {
      if (!listed_name.empty()) {
        return fail("{} and {} both name this host; use one name", listed_name, host);
      }
      listed_name = host;
      survey.local_is_listed = true;
    } else {
      survey.remote.push_back(host);
      ++hosts_by_source[route.from];
      continue;
    }
    RANKD_TRY(check_own_login(host, survey.logins.find(host), "it is this host"));
  }
  if (!listed_name.empty()) survey.local = listed_name;
  std::ranges::sort(survey.addresses, std::greater(),
                    [&](const std::string& address) { return hosts_by_source[address]; });
  if (!access.own_name.empty()) prefer_addresses_of(access.own_name, survey.addresses);
  return survey;
}

bool names_another_machine(const std::string& name, std::chrono::milliseconds limit) {
  const std::vector<std::string> addresses = addresses_of(name, limit);
  const Result<std::vector<InterfaceAddress>> own = list_interfaces();
  return own && !addresses.empty() &&
         std::ranges::none_of(addresses, [&](const std::string& address) {
           // An address with a "%" is link-local, and list_interfaces() leaves those out.
           return is_loopback_address(address) || address.contains('%') ||
                  std::ranges::count(*own, address, &InterfaceAddress::address) > 0;
         });
}

void include_this_host_in_step(std::span<const std::string> rsh, HostSurvey& survey) {
  const bool uses_srun =
      rsh.empty() || rsh.front() == kDefaultStarter || split(rsh.front(), '/').back() == "srun";
  if (!survey.local_is_listed || !uses_srun ||
      !joins_slurm_step(Environment::of_this_process(), !survey.remote.empty())) {
    return;
  }
  survey.remote.insert(survey.remote.begin(), survey.local);
  survey.local_is_listed = false;
  // Two nodes cannot have one name. A name with a domain and one without still mean the same host,
  // so "localhost" and --nolocal keep their sense.
  const std::string label(first_label(survey.local));
  survey.local = label == survey.local ? label + ".launcher" : label;
}

Result<std::string> find_working_address(std::span<const std::string> addresses, uint16_t port) {
  std::vector<Fd> streams;
  std::vector<pollfd> pending;
  for (const std::string& address : addresses) {
    streams.push_back(begin_connecting(address, port).value_or(Fd()));
    pending.push_back({.fd = streams.back().get(), .events = POLLOUT});
  }
  // `pending` is cut down to the addresses that would be better than the best so far.
  const std::string* best = nullptr;
  Deadline deadline(kConnectLimitMs);
  while (std::ranges::any_of(pending, [](const pollfd& entry) { return entry.fd >= 0; }) &&
         poll(pending.data(), pending.size(), deadline.remaining_ms()) > 0) {
    for (size_t at = 0; at < pending.size(); ++at) {
      if (pending[at].revents == POLLOUT) {
        if (best == nullptr) deadline = Deadline(kHeadStartMs);
        best = &addresses[at];
        pending.resize(at);
      } else if (pending[at].revents != 0) {
        pending[at].fd = -1;
      }
    }
  }
  if (best == nullptr) {
    return fail_as(ErrorKind::kUnavailable,
                   "cannot reach port {} of the first host at {}; if a firewall is in the "
                   "way, name its open ports with --port-range",
                   port, fmt::join(addresses, " or "));
  }
  return fmt::format("{}:{}", bracketed(*best), port);
}

}  // namespace rankd
