// LSF's blaunch, which runs the command through a shell.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"
#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/shared_command.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

// Prints what short_host_name() gives.
constexpr std::string_view kShortNameCommand = "uname -n | cut -d . -f 1 | tr A-Z a-z";

std::string short_host_name(std::string_view name) { return to_lower(first_label(name)); }

// Lists the hosts by their short names. The list is empty unless each host can be expected to find
// itself there: LSF must call this host by its own name, and no two hosts may be called alike.
std::vector<KeyedHost> by_short_names(std::span<const std::string> hosts, const Environment& job) {
  const auto is_this_host = [here = short_host_name(host_name())](const v1::HostGrant& host) {
    return short_host_name(host.name()) == here;
  };
  const Result<SchedulerAllocation> allocation = read_allocation(job);
  if (!allocation || std::ranges::none_of(allocation->hosts, is_this_host)) return {};
  std::vector<KeyedHost> keyed;
  std::set<std::string> keys;
  for (const std::string& host : hosts) {
    if (!keys.insert(short_host_name(host)).second) return {};
    keyed.push_back({short_host_name(host), host});
  }
  return keyed;
}

class LsfStarter : public Starter {
 public:
  using Starter::Starter;

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    std::vector<StarterCommand> commands;
    if (needs_shared_commands(request, environment())) {
      for (const SharedCommand& command : share_command(
               request, kShortNameCommand, by_short_names(request.hosts, environment()))) {
        const Argv hosts{"-z", fmt::to_string(fmt::join(command.hosts, " "))};
        commands.push_back(
            {command.hosts, joined(program(), joined(hosts, words_for(command.argv)))});
      }
    }
    if (!commands.empty()) return commands;
    return once_for_each_host(request, [&](const std::string& host) {
      return joined({host}, words_for(request.command_for(host)));
    });
  }

  Argv words_for(const Argv& command) const {
    return std::ranges::count(program(), "-no-shell") > 0 ? command : quoted_for_shell(command);
  }
};

Argv default_lsf_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kLsf) return {};
  return {"blaunch"};
}

}  // namespace

const StarterKind starter_kinds::lsf{"blaunch", default_lsf_program, make_starter<LsfStarter>};

}  // namespace rankd
